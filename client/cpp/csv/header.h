// Finds the header of a CSV file, and maps its columns to the dataset's columns. docs/data.md lists
// the recognized names.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_HEADER_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_HEADER_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/client/cpp/csv/tokenizer.h"

namespace daggerfleet::csv {

// The CSV columns that the user selected by name, in element order. Where a list is empty, the
// columns are recognized by their names.
struct ColumnSelection {
  std::vector<std::string> observation;
  std::vector<std::string> label;
  // The column that is true where the expert drove, or "none" to take every action as a label.
  std::string intervention;
};

// The CSV columns that hold the elements of one dataset column.
struct ColumnMapping {
  std::vector<size_t> cell_indices;  // One for each element, in row-major order.
  std::vector<int64_t> shape;
  // Normalized and in file order: "speed" for obs_speed. Empty if the columns have only indices.
  std::vector<std::string> element_names;
  bool is_selected = false;  // The user listed the columns.
};

struct Header {
  Cells names;
  // Keyed by dataset column name. Always has "label" and, except in a driving log, an observation.
  std::map<std::string, ColumnMapping> columns;
  std::vector<std::string> ignored_columns;
  // A driving log has fixed columns, and the first is the path of the center camera's image.
  bool is_driving_log = false;
  // The label columns hold the executed action, which is the expert's only where the column
  // `expert_in_control` is set.
  bool labels_only_interventions = false;
  // Has the detected separator, and is positioned before the first data row.
  Tokenizer data_rows;
};

// Searches the first rows of `text`, with each supported separator, for a header or for the first
// row of a driving log. `text` must outlive the result.
// InvalidArgument: there is neither, or an element has no column or several.
absl::StatusOr<Header> FindHeader(std::string_view text, const ColumnSelection& selection);

// Returns the names of the CSV columns that hold `dataset_column`, in element order.
std::vector<std::string> GetCsvNames(const Header& header, const std::string& dataset_column);

// Whether `dataset_column` describes a row's episode, and is not stored with the row.
inline bool IsEpisodeAttribute(std::string_view dataset_column) {
  return dataset_column == "success" || dataset_column == "task" || dataset_column == "tags";
}

// Whether `dataset_column` is "observation" or "observation.KEY".
inline bool IsObservationColumn(std::string_view dataset_column) {
  return dataset_column.starts_with("observation");
}

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_HEADER_H_
