#include "daggerfleet/client/cpp/csv/table.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "daggerfleet/client/cpp/csv/number.h"
#include "daggerfleet/core/util/errors.h"

namespace daggerfleet::csv {
namespace {

constexpr std::string_view kByteOrderMark = "\ufeff";
constexpr size_t kMaxCellBytesInError = 60;
constexpr int64_t kCellsPerScannedChunk = 1 << 17;
// The year 5138 in Unix seconds. A larger timestamp is in milliseconds or a smaller unit.
constexpr double kMaxTimestamp = 1e11;

// Whether float32 preserves every digit of `value`: either exactly, or in its shortest decimal
// form.
bool FitsInFloat32(double value) {
  const auto narrowed = static_cast<float>(value);
  if (narrowed == value) return true;
  std::array<char, 32> text{};
  double round_tripped = 0;
  std::from_chars(text.data(), std::to_chars(text.begin(), text.end(), narrowed).ptr,
                  round_tripped);
  return round_tripped == value;
}

absl::Status CheckIsText(std::string_view text) {
  if (!text.contains('\0')) return absl::OkStatus();
  return InvalidArgument(
      "expected UTF-8 text, got a NUL byte; save the file as CSV UTF-8, not as UTF-16 or a "
      "workbook");
}

// Parses the data rows of a file, assuming one decimal mark.
class RowParser {
 public:
  // `header` must outlive the parser.
  RowParser(const Header& header, char decimal_mark)
      : header_(header), decimal_mark_(decimal_mark), tokenizer_(header.data_rows) {}

  // May be called only once.
  absl::Status ParseRows(int64_t rows_per_chunk, absl::FunctionRef<absl::Status(Table&)> visit) {
    const auto visit_chunk = [&] {
      table_.remaining_bytes = tokenizer_.remaining_bytes();
      return visit(table_);
    };
    StartChunk();
    bool is_first_row = true;
    for (Cells cells; tokenizer_.ReadRow(cells);) {
      // Concatenated files repeat the header, and text copied from Markdown has code fences.
      if (std::ranges::equal(cells, header_.names) || cells[0].starts_with("```")) continue;
      if (std::exchange(is_first_row, false) && IsUnitsRow(cells)) continue;
      ABSL_RETURN_IF_ERROR(AppendRow(cells));
      if (std::ssize(table_.row_numbers) < rows_per_chunk) continue;
      ABSL_RETURN_IF_ERROR(visit_chunk());
      StartChunk();
    }
    return table_.row_numbers.empty() ? absl::OkStatus() : visit_chunk();
  }

  // Like ParseRows(), but returns only a summary of the rows.
  absl::StatusOr<TableSummary> Summarize(absl::FunctionRef<void(size_t)> on_progress) {
    is_summarizing_ = true;
    int64_t row_count = 0;
    const int64_t rows_per_chunk = kCellsPerScannedChunk / std::ssize(header_.names) + 1;
    ABSL_RETURN_IF_ERROR(ParseRows(rows_per_chunk, [&](const Table& table) {
      row_count += std::ssize(table.row_numbers);
      on_progress(table.remaining_bytes);
      return absl::OkStatus();
    }));
    if (row_count == 0) return InvalidArgument("the file has a header but no data rows");
    return TableSummary{.header = header_,
                        .decimal_mark = decimal_mark_,
                        .columns = summaries_,
                        .row_count = row_count};
  }

  // The number of the last row read: after an error, the row that caused it.
  int64_t row_number() const { return tokenizer_.row_number(); }
  // The text and row of the first parsed number that contains a comma. Empty if there is none.
  const std::string& first_comma_cell() const { return first_comma_cell_; }

 private:
  enum class CellType : uint8_t {
    kNumber,
    kEpisodeName,
    kFlag,
    // Other programs use these columns' names for text, which is then left out.
    kOptionalFlag,
    kOptionalNumber,
  };

  struct Destination {
    TableColumn* column;
    ColumnSummary* summary;
    std::span<const size_t> cell_indices;
    CellType cell_type;
  };

  static CellType GetCellType(std::string_view dataset_column) {
    if (dataset_column == "episode") return CellType::kEpisodeName;
    if (dataset_column == "timestamp") return CellType::kOptionalNumber;
    if (dataset_column == "success") return CellType::kOptionalFlag;
    return dataset_column == "expert_in_control" ? CellType::kFlag : CellType::kNumber;
  }

  void StartChunk() {
    table_ = {};
    destinations_.clear();
    for (const auto& [name, mapping] : header_.columns) {
      if (name == "task" || name == "tags") {
        table_.text_columns[name] = {};
        continue;
      }
      TableColumn& column = table_.columns[name];
      column.csv_names = GetCsvNames(header_, name);
      destinations_.emplace_back(&column, &summaries_[name], mapping.cell_indices,
                                 GetCellType(name));
    }
  }

  // A row of units, such as "m,m/s2,rad", has no number. Digits without letters count as a number
  // even if they do not parse, so that a malformed data row is reported and not skipped.
  bool IsUnitsRow(const Cells& cells) const {
    return std::ranges::none_of(cells, [&](std::string_view cell) {
      return ParseNumber(cell, decimal_mark_) || (std::ranges::any_of(cell, absl::ascii_isdigit) &&
                                                  std::ranges::none_of(cell, absl::ascii_isalpha));
    });
  }

  // Returns NaN for an empty cell, and nullopt for an invalid one.
  std::optional<double> ParseCell(std::string_view cell, const Destination& destination) {
    const CellType type = destination.cell_type;
    if (cell.empty()) return NAN;
    if (type == CellType::kEpisodeName) {
      return episode_numbers_.try_emplace(cell, episode_numbers_.size()).first->second;
    }
    if (type == CellType::kFlag || type == CellType::kOptionalFlag) {
      if (absl::EqualsIgnoreCase(cell, "yes")) return 1;
      if (absl::EqualsIgnoreCase(cell, "no")) return 0;
    }
    const std::optional<double> value = ParseNumber(cell, decimal_mark_);
    if (type == CellType::kOptionalFlag || type == CellType::kOptionalNumber) {
      // These columns do not select the decimal mark, so a comma that is not one is ambiguous.
      if (value && (decimal_mark_ == ',' || !cell.contains(','))) return value;
      destination.summary->has_text = true;
      return NAN;
    }
    if (value && first_comma_cell_.empty() && cell.contains(',')) {
      first_comma_cell_ = absl::StrFormat("'%s' in row %d", cell, row_number());
    }
    return value;
  }

  void UpdateSummary(std::string_view cell, double value, ColumnSummary& summary) const {
    if (std::isnan(value)) {
      summary.has_empty_cell = true;
      return;
    }
    summary.min = std::min(summary.min, value);
    summary.max = std::max(summary.max, value);
    summary.is_integer = summary.is_integer && value == std::round(value);
    summary.has_decimal_mark = summary.has_decimal_mark || cell.contains(decimal_mark_);
    summary.fits_float32 = summary.fits_float32 && FitsInFloat32(value);
  }

  absl::Status CheckCellCount(const Cells& cells) const {
    if (cells.size() == header_.names.size()) return absl::OkStatus();
    const bool may_have_decimal_commas =
        cells.size() > header_.names.size() && tokenizer_.separator() == ',' &&
        std::ranges::none_of(cells | std::views::drop(header_.is_driving_log ? 3 : 0),
                             [](std::string_view cell) { return cell.contains('.'); });
    return InvalidArgument(
        "row %d: expected %d cells, got %d%s", row_number(), header_.names.size(), cells.size(),
        may_have_decimal_commas
            ? "; a decimal comma cannot be distinguished from the separator, so save the numbers "
              "with a decimal point"
            : "");
  }

  absl::Status AppendRow(Cells& cells) {
    while (cells.size() > header_.names.size() && cells.back().empty()) cells.pop_back();
    ABSL_RETURN_IF_ERROR(CheckCellCount(cells));
    for (const Destination& destination : destinations_) {
      for (const size_t index : destination.cell_indices) {
        const std::string_view cell = cells[index];
        const std::optional<double> value = ParseCell(cell, destination);
        if (!value) {
          ABSL_RETURN_IF_ERROR(CheckIsText(cell));
          return InvalidArgument("row %d, column '%s': expected a finite number, got '%s'",
                                 row_number(), header_.names[index],
                                 cell.substr(0, kMaxCellBytesInError));
        }
        destination.column->values.push_back(*value);
        if (is_summarizing_) UpdateSummary(cell, *value, *destination.summary);
      }
    }
    for (auto& [name, column] : table_.text_columns) {
      column.push_back(cells[header_.columns.at(name).cell_indices[0]]);
    }
    if (header_.is_driving_log) {
      // The directory is dropped because it is on the machine that recorded the log.
      table_.frame_files.emplace_back(cells[0].substr(cells[0].find_last_of("/\\") + 1));
    }
    table_.row_numbers.push_back(row_number());
    return absl::OkStatus();
  }

  const Header& header_;
  const char decimal_mark_;
  Tokenizer tokenizer_;
  Table table_;
  bool is_summarizing_ = false;
  std::map<std::string, ColumnSummary> summaries_;
  std::vector<Destination> destinations_;  // Point into `table_`, `summaries_` and `header_`.
  absl::flat_hash_map<std::string, double> episode_numbers_;
  std::string first_comma_cell_;
};

// Summarizes the rows with the one decimal mark under which every cell is valid.
absl::StatusOr<TableSummary> SummarizeDetectingDecimalMark(
    const Header& header, absl::FunctionRef<void(size_t)> on_progress) {
  RowParser point_parser(header, '.');
  absl::StatusOr<TableSummary> point_summary = point_parser.Summarize(on_progress);
  if (point_summary.ok() && point_parser.first_comma_cell().empty()) return point_summary;
  RowParser comma_parser(header, ',');
  absl::StatusOr<TableSummary> comma_summary = comma_parser.Summarize(on_progress);
  if (point_summary.ok() && comma_summary.ok()) {
    return InvalidArgument(
        "the comma of %s may mark decimals or thousands; save the numbers with a decimal point and "
        "no thousands separators",
        point_parser.first_comma_cell());
  }
  if (point_summary.ok()) return point_summary;
  // If both fail, report the error for the mark that the file more likely uses.
  const bool uses_decimal_comma = comma_summary.ok() ||
                                  comma_parser.row_number() > point_parser.row_number() ||
                                  !comma_parser.first_comma_cell().empty();
  return uses_decimal_comma ? std::move(comma_summary) : std::move(point_summary);
}

bool IsColumnUsable(std::string_view name, const ColumnSummary& column) {
  if (name == "label" || IsObservationColumn(name)) return true;
  if (column.IsEmpty() || column.has_text) return false;
  if (name == "timestamp") return !column.has_empty_cell && column.max < kMaxTimestamp;
  if (name == "success") {
    return (column.min == 0 || column.min == 1) && (column.max == 0 || column.max == 1);
  }
  return true;
}

void IgnoreUnusableColumns(TableSummary& summary) {
  Header& header = summary.header;
  std::erase_if(summary.columns, [&](const auto& entry) {
    const auto& [name, column] = entry;
    if (IsColumnUsable(name, column)) return false;
    header.ignored_columns.append_range(GetCsvNames(header, name));
    header.columns.erase(name);
    return true;
  });
  if (!header.columns.contains("expert_in_control")) header.labels_only_interventions = false;
  if (auto timestamp = header.columns.extract("timestamp")) {
    timestamp.key() = "time";
    header.columns.insert(std::move(timestamp));
    summary.has_timestamp = true;
  }
}

}  // namespace

absl::StatusOr<TableSummary> ScanTable(std::string_view text, const ColumnSelection& selection,
                                       absl::FunctionRef<void(size_t)> on_progress) {
  constexpr size_t kInspectedBytes = 1 << 20;
  ABSL_RETURN_IF_ERROR(CheckIsText(text.substr(0, kInspectedBytes)));
  ABSL_ASSIGN_OR_RETURN(const Header header,
                        FindHeader(absl::StripPrefix(text, kByteOrderMark), selection));
  ABSL_ASSIGN_OR_RETURN(TableSummary summary, SummarizeDetectingDecimalMark(header, on_progress));
  IgnoreUnusableColumns(summary);
  return summary;
}

absl::Status ReadTable(const TableSummary& summary, int64_t rows_per_chunk,
                       absl::FunctionRef<absl::Status(Table&)> visit) {
  return RowParser(summary.header, summary.decimal_mark).ParseRows(rows_per_chunk, visit);
}

}  // namespace daggerfleet::csv
