// Matches the columns of a CSV file to the elements of a run's fields by name.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_ELEMENT_ORDER_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_ELEMENT_ORDER_H_

#include "absl/status/status.h"
#include "daggerfleet/client/cpp/csv/header.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet::csv {

// Reorders the columns of `header` to match the element names of `spaces`, and gives each field
// that has no names those of the file. Columns without names keep their order. So do columns that
// the user selected, if the field has other names. Each column must have its field's width.
// InvalidArgument: the names do not match.
absl::Status MatchElementNames(Header& header, v1::Spaces& spaces);

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_ELEMENT_ORDER_H_
