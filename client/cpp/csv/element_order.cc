#include "daggerfleet/client/cpp/csv/element_order.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "daggerfleet/client/cpp/csv/text.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet::csv {
namespace {

absl::Status MatchColumn(const std::string& name, int64_t remaining_name_count, Header& header,
                         v1::Field& field) {
  const auto entry = header.columns.find(name);
  if (entry == header.columns.end() || entry->second.element_names.empty()) return absl::OkStatus();
  ColumnMapping& mapping = entry->second;
  const std::vector<std::string>& names = mapping.element_names;
  if (field.names().empty()) {
    if (std::ssize(names) <= remaining_name_count)
      field.mutable_names()->Assign(names.begin(), names.end());
    return absl::OkStatus();
  }
  absl::flat_hash_map<std::string_view, size_t> cell_by_name;
  for (const auto& [element, cell] : std::views::zip(names, mapping.cell_indices)) {
    cell_by_name[element] = cell;
  }
  std::vector<size_t> matched_cells;
  bool is_reordered = false;
  for (const auto& [element, cell] : std::views::zip(field.names(), mapping.cell_indices)) {
    const auto match = cell_by_name.find(NormalizeName(element));
    if (match == cell_by_name.end()) continue;
    matched_cells.push_back(match->second);
    is_reordered = is_reordered || match->second != cell;
    cell_by_name.erase(match);
  }
  if (cell_by_name.empty()) {
    mapping.cell_indices = std::move(matched_cells);
    return absl::OkStatus();
  }
  // Executed actions often have other names than the labels of the same file.
  if ((mapping.is_selected || name == "action") && !is_reordered) return absl::OkStatus();
  return InvalidArgument(
      "%s: the run has the elements (%s), but the file has (%s); if they are the same, list the "
      "file's columns in the run's order with --observation or --label",
      name, absl::StrJoin(field.names(), ", "), absl::StrJoin(names, ", "));
}

}  // namespace

absl::Status MatchElementNames(Header& header, v1::Spaces& spaces) {
  const auto match_column = [&](const std::string& name, v1::Field& field) {
    int64_t name_count = spaces.action().names_size();
    for (const v1::Field& other : spaces.observation()) name_count += other.names_size();
    return MatchColumn(name, kMaxElementNames - name_count, header, field);
  };
  ABSL_RETURN_IF_ERROR(match_column("label", *spaces.mutable_action()));
  ABSL_RETURN_IF_ERROR(match_column("action", *spaces.mutable_action()));
  for (v1::Field& field : *spaces.mutable_observation()) {
    ABSL_RETURN_IF_ERROR(match_column(GetColumnName(field), field));
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet::csv
