// Infers the spaces of a new run from the table that is imported into it.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_INFER_SPACES_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_INFER_SPACES_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/client/cpp/csv/table.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet::csv {

// What integer labels mean. By default they are classes if they could be, and have no decimal mark.
enum class LabelType : uint8_t { kInferred, kClasses, kNumbers };
// Integer labels with a larger range are positions, such as a servo's ticks.
inline constexpr int kMaxInferredClassCount = 64;

// Whether the label is one column of integers that needs at most kMaxInferredClassCount classes.
bool CouldLabelsBeClasses(const TableSummary& summary);

// A field of numbers is an unbounded box: float32 if that preserves every digit, and otherwise
// float64. The result has no element names, and is not validated.
// InvalidArgument: `label_type` is kClasses, but a label is not an integer.
absl::StatusOr<v1::Spaces> InferSpaces(const TableSummary& summary, LabelType label_type);

// The observation is a uint8 image of `frame_shape`. The action is a box, with the bounds [-1, 1]
// if every label is within them.
v1::Spaces InferDrivingLogSpaces(const TableSummary& summary,
                                 const std::vector<int64_t>& frame_shape);

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_INFER_SPACES_H_
