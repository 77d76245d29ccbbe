// Formats a run's steps as CSV.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_EXPORT_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_EXPORT_H_

#include <string>

#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet::csv {

// Returns the header line. Each tensor element has a column, with a name such as `observation[2]`
// or `observation.KEY[0][1]`.
std::string FormatHeader(const v1::Spaces& spaces);

// Returns one line for each row of `batch`, which must be valid for `spaces`. Numbers round-trip
// exactly. A missing or masked label element is an empty cell. Each row repeats the attributes of
// its episode.
std::string FormatRows(const v1::Spaces& spaces, const v1::Batch& batch);

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_EXPORT_H_
