#include "daggerfleet/client/cpp/csv/export.h"

#include <array>
#include <charconv>
#include <ranges>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "daggerfleet/client/cpp/csv/text.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/json.h"

namespace daggerfleet::csv {
namespace {

// Omits `labelled` and `masked`, which are encoded as empty label cells.
std::vector<ColumnSpec> GetExportedColumns(const v1::Spaces& spaces) {
  std::vector<ColumnSpec> columns = MakeSchema(spaces);
  std::erase_if(columns, [](const ColumnSpec& column) {
    return column.name == "labelled" || column.name == "masked";
  });
  return columns;
}

template <typename T>
void AppendNumber(T value, std::string& line) {
  using Printable = std::conditional_t<std::is_same_v<T, _Float16>, float, T>;
  std::array<char, 32> buffer{};
  const std::string_view text(
      buffer.data(),
      std::to_chars(buffer.begin(), buffer.end(), static_cast<Printable>(value)).ptr);
  line += text;
  // Without a decimal point, an import would infer a discrete space. 'n' matches "nan" and "inf".
  if (!std::is_integral_v<T> && text.find_first_of(".en") == std::string_view::npos) line += ".0";
}

// Returns the subscripts of the row-major `flat_index`, such as "[1][0]".
std::string FormatSubscripts(const v1::Field& field, int64_t flat_index) {
  std::string subscripts;
  for (const int64_t size : field.shape() | std::views::reverse) {
    subscripts.insert(0, absl::StrCat("[", flat_index % size, "]"));
    flat_index /= size;
  }
  return subscripts;
}

// Returns the cells `success`, `task` and `tags`, each followed by a separator.
std::string FormatAttributes(const v1::EpisodeAttributes& attributes) {
  const std::vector<std::string> tags(std::from_range, attributes.tags().names());
  return absl::StrCat(attributes.has_success() ? absl::StrCat(attributes.success() ? 1 : 0) : "",
                      ",", EscapeText(attributes.task()), ",",
                      tags.empty() ? "" : EscapeText(SerializeJson(tags)), ",");
}

}  // namespace

std::string FormatHeader(const v1::Spaces& spaces) {
  std::string line;
  for (const auto& [name, field] : GetExportedColumns(spaces)) {
    for (int64_t i = 0; i < GetElementCount(field); ++i) {
      absl::StrAppend(&line, EscapeText(name + FormatSubscripts(field, i)), ",");
    }
  }
  return line + "success,task,tags,source\n";
}

std::string FormatRows(const v1::Spaces& spaces, const v1::Batch& batch) {
  std::vector<std::string> lines(batch.rows());
  const FlagColumn labelled(batch, "labelled");
  const FlagColumn masked(batch, "masked");
  const ControlModeColumn control_modes(batch);
  for (const auto& [name, field] : GetExportedColumns(spaces)) {
    if (name == "control_mode") {  // A batch may omit it although it is not all zeros.
      for (int64_t row = 0; row < batch.rows(); ++row) {
        absl::StrAppend(&lines[row], static_cast<int>(control_modes[row]), ",");
      }
      continue;
    }
    const int64_t width = GetElementCount(field);
    const bool is_label = name == "label";
    const auto append_cells = [&]<typename T>(std::span<const T> values) {
      for (int64_t row = 0; row < batch.rows(); ++row) {
        for (int64_t i = row * width; i < (row + 1) * width; ++i) {
          // A column that the batch omits is all zeros.
          if (!is_label || (labelled[row] && !masked[i])) {
            AppendNumber(values.empty() ? T{} : values[i], lines[row]);
          }
          lines[row] += ',';
        }
      }
    };
    VisitElements(field.dtype(), GetColumnBytes(batch, name), append_cells);
  }
  std::string text;
  absl::flat_hash_map<int64_t, std::string> attribute_cells;
  for (const v1::EpisodeAttributes& attributes : batch.episodes()) {
    attribute_cells[attributes.episode()] = FormatAttributes(attributes);
  }
  const std::string source = EscapeText(batch.source());
  const ScalarColumn<int64_t> episodes(batch, "episode");
  for (int64_t row = 0; row < batch.rows(); ++row) {
    const std::string& cells = attribute_cells.try_emplace(episodes[row], ",,,").first->second;
    absl::StrAppend(&text, lines[row], cells, source, "\n");
  }
  return text;
}

}  // namespace daggerfleet::csv
