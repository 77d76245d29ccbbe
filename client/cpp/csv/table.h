// Parses CSV text into chunks of columns that are named as in the dataset.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_TABLE_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_TABLE_H_

#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/client/cpp/csv/header.h"

namespace daggerfleet::csv {

// Properties of all the numbers of one dataset column.
struct ColumnSummary {
  double min = INFINITY;
  double max = -INFINITY;
  bool is_integer = true;  // Every value is an integer.
  bool has_decimal_mark = false;
  bool fits_float32 = true;  // float32 preserves every digit of every value.
  bool has_empty_cell = false;
  bool has_text = false;  // Only for `timestamp` and `success`, where text is not an error.

  bool IsEmpty() const { return min > max; }
};

// What is known about a file after reading it once. It has views into the file's text.
struct TableSummary {
  // An optional column without usable values is one of its ignored columns.
  Header header;
  char decimal_mark = '.';
  std::map<std::string, ColumnSummary> columns;  // Keyed by dataset column name.
  int64_t row_count = 0;
  // The column `time` was read from a CSV column named `timestamp`.
  bool has_timestamp = false;
};

// One dataset column, which spans one CSV column for each of its elements.
struct TableColumn {
  std::vector<std::string> csv_names;  // One for each element, in row-major order.
  std::vector<double> values;          // Row by row, with NaN for an empty cell.
};

// Consecutive rows of a file.
struct Table {
  std::map<std::string, TableColumn> columns;  // The numeric columns, by dataset column name.
  std::map<std::string, Cells> text_columns;   // `task` and `tags`.
  std::vector<int64_t> row_numbers;            // Each row's 1-based number in the file.
  std::vector<std::string> frame_files;  // For a driving log: each row's center camera file name.
  size_t remaining_bytes = 0;            // The size of the text that follows these rows.
};

// Parses all of the UTF-8 `text`, detecting its header, separator and decimal mark. Calls
// `on_progress` with the number of bytes that remain.
// InvalidArgument: the text is not such a table. For a bad cell, the message names its row and
// column.
absl::StatusOr<TableSummary> ScanTable(
    std::string_view text, const ColumnSelection& selection,
    absl::FunctionRef<void(size_t)> on_progress = [](size_t) {});

// Calls `visit` with each chunk of `rows_per_chunk` rows, until it returns an error. The cells of
// `episode` may be any text, and are numbered from 0 in order of first appearance.
absl::Status ReadTable(const TableSummary& summary, int64_t rows_per_chunk,
                       absl::FunctionRef<absl::Status(Table&)> visit);

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_TABLE_H_
