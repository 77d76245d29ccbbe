// Constructs observation and action spaces, and validates values against them.

#ifndef DAGGERFLEET_CORE_DATA_SPACE_H_
#define DAGGERFLEET_CORE_DATA_SPACE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "daggerfleet/core/data/value.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// A vector with these bounds, which may be infinite.
v1::Field Box(const std::vector<double>& low, const std::vector<double>& high,
              std::string_view dtype = "float32");
// A tensor whose elements all have the same bounds.
v1::Field Box(const std::vector<int64_t>& shape, double low, double high,
              std::string_view dtype = "float32");
// One int64 in [start, start + classes).
v1::Field Discrete(int64_t classes, int64_t start = 0);
// A vector of int64, with element i in [0, classes[i]).
v1::Field MultiDiscrete(const std::vector<int64_t>& classes);
// A vector of int8, each 0 or 1.
v1::Field MultiBinary(int64_t size);
// A binary vector of length `size`, stored as the indices of at most `max_ones` ones. SparseValue()
// creates its values.
v1::Field SparseBinary(int64_t size, int64_t max_ones);
v1::Spaces MakeSpaces(const v1::Field& observation, const v1::Field& action);

// InvalidArgument: a field is malformed or exceeds a limit. The functions below require valid
// fields.
absl::Status ValidateSpaces(const v1::Spaces& spaces);
// InvalidArgument: `actual` differs from `expected`. The message names the field, and calls the
// holder of `expected` `owner`. Element names are compared only if both fields have them.
absl::Status CheckSameSpaces(const v1::Spaces& expected, const v1::Spaces& actual,
                             std::string_view owner);

int64_t GetElementCount(const v1::Field& field);
int64_t GetRowSize(const v1::Field& field);
// Returns the bytes in one observation.
int64_t GetObservationSize(const v1::Spaces& spaces);
double GetLowerBound(const v1::Field& field, int64_t element);
double GetUpperBound(const v1::Field& field, int64_t element);
// Returns the maximum number of classes over the elements of a discrete field.
int64_t GetClassCount(const v1::Field& field);

// Returns the valid value that is nearest to zero.
Value MakeNeutralValue(const v1::Field& field);
// Converts `elements` to the field's dtype.
Value MakeValue(const v1::Field& field, std::span<const double> elements);
// Returns `indices` padded with -1. Their number must not exceed the field's length.
Value SparseValue(const v1::Field& field, std::span<const int32_t> indices);
std::vector<double> AsDoubles(const Value& value);

// Whether an observation field is one-hot encoded as a network input.
bool IsOneHot(const v1::Field& field);
// The numbers of a network's inputs and outputs.
int64_t GetInputWidth(const v1::Field& field);
int64_t GetInputWidth(const v1::Spaces& spaces);
int64_t GetOutputWidth(const v1::Spaces& spaces);

// Returns the field's column in the dataset: "observation" or "observation.KEY".
std::string GetColumnName(const v1::Field& field);
// Returns the field's input in a policy file: "observation" or the key.
std::string GetInputName(const v1::Field& field);
// Formats a shape as NumPy does: "(3,)".
std::string FormatShape(std::span<const int64_t> shape);

// Validates whole rows of `field`: numbers must be finite, and classes in range. Box bounds are not
// enforced, because real sensors and experts exceed them. Rows whose `mask` byte is 0 are skipped.
absl::Status CheckRows(std::string_view name, const v1::Field& field, std::string_view rows,
                       std::string_view mask = {});
// As CheckRows(), and also validates the dtype and the element count.
absl::Status CheckValue(std::string_view name, const v1::Field& field, const Value& value);
absl::Status CheckObservation(const v1::Spaces& spaces, const Observation& observation);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_DATA_SPACE_H_
