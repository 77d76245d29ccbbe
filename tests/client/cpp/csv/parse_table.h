// Parses a small CSV text as one chunk.

#ifndef DAGGERFLEET_TESTS_CLIENT_CPP_CSV_PARSE_TABLE_H_
#define DAGGERFLEET_TESTS_CLIENT_CPP_CSV_PARSE_TABLE_H_

#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/client/cpp/csv/table.h"

namespace daggerfleet::csv {

inline absl::StatusOr<Table> ParseTable(std::string_view text, const ColumnSelection& selection) {
  ABSL_ASSIGN_OR_RETURN(const TableSummary summary, ScanTable(text, selection));
  Table table;
  ABSL_RETURN_IF_ERROR(ReadTable(summary, summary.row_count, [&](Table& chunk) {
    table = std::move(chunk);
    return absl::OkStatus();
  }));
  return table;
}

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_TESTS_CLIENT_CPP_CSV_PARSE_TABLE_H_
