#include "daggerfleet/client/cpp/csv/header.h"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "daggerfleet/client/cpp/csv/text.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet::csv {
namespace {

// A title and notes may precede the header.
constexpr int kMaxRowsSearched = 100;
constexpr std::array kSeparators = {',', ';', '\t', '|'};
constexpr std::string_view kWordSeparators = "_. -";
constexpr std::array<std::string_view, 7> kDrivingLogColumns = {
    "center", "left", "right", "steering", "throttle", "brake", "speed"};

// The dataset element that one CSV column holds.
struct Element {
  std::string dataset_column;  // Empty if the CSV column is ignored.
  std::vector<int64_t> index;
  // The name has a word instead of an index, as in obs_x, so the elements are in file order.
  bool is_named = false;
  bool is_selected = false;
};

// The meaning of a header's columns.
struct ParsedNames {
  std::vector<Element> elements;  // One for each name.
  bool labels_only_interventions = false;
};

// Returns the dataset column that `name` is an alias for, or an empty string.
std::string_view ResolveAlias(std::string_view name) {
  static const absl::NoDestructor<absl::flat_hash_map<std::string_view, std::string_view>> kAliases(
      {
          {"observation", "observation"},
          {"observations", "observation"},
          {"obs", "observation"},
          {"state", "observation"},
          {"label", "label"},
          {"labels", "label"},
          {"action", "action"},
          {"actions", "action"},
          {"act", "action"},
          {"acts", "action"},
          {"episode", "episode"},
          {"episode_id", "episode"},
          {"episode_index", "episode"},
          {"step", "step"},
          {"time", "time"},
          {"reward", "reward"},
          {"rewards", "reward"},
          {"terminated", "terminated"},
          {"done", "terminated"},
          {"truncated", "truncated"},
          {"failed", "failed"},
          {"doubt", "doubt"},
          {"labelled", "labelled"},
          {"expert_in_control", "expert_in_control"},
          {"control_mode", "control_mode"},
      });
  const auto alias = kAliases->find(NormalizeName(name));
  return alias == kAliases->end() ? std::string_view() : alias->second;
}

// Removes a suffix such as "[2][5]" or "_3" from `name`, and returns its numbers.
std::vector<int64_t> ConsumeIndexSuffix(std::string_view& name) {
  std::vector<int64_t> index;
  uint32_t number = 0;
  while (name.ends_with(']') && name.contains('[')) {
    const size_t bracket = name.rfind('[');
    if (!absl::SimpleAtoi(name.substr(bracket + 1, name.size() - bracket - 2), &number)) break;
    index.insert(index.begin(), number);
    name = name.substr(0, bracket);
  }
  const size_t digits_offset = name.find_last_not_of("0123456789") + 1;
  // In "observation.joint2", the digit belongs to the key.
  const bool has_key = name.contains('.') && name.find('.') + 1 != digits_offset;
  if (index.empty() && !has_key && absl::SimpleAtoi(name.substr(digits_offset), &number)) {
    index.push_back(number);
    name = name.substr(0, name.find_last_not_of(kWordSeparators, digits_offset - 1) + 1);
  }
  return index;
}

Element ParseColumnName(std::string_view name) {
  Element element{.index = ConsumeIndexSuffix(name)};
  element.dataset_column = ResolveAlias(name);
  if (!element.dataset_column.empty()) return element;
  if (absl::StartsWithIgnoreCase(name, "observation.")) {
    element.dataset_column = absl::StrCat("observation", name.substr(name.find('.')));
    return element;
  }
  const std::string_view column = ResolveAlias(name.substr(0, name.find_first_of(kWordSeparators)));
  if (column == "observation" || column == "label" || column == "action") {
    return {.dataset_column = std::string(column), .is_named = true};
  }
  return {};
}

bool HasColumn(std::span<const Element> elements, std::string_view dataset_column) {
  return std::ranges::contains(elements, dataset_column, &Element::dataset_column);
}

// Reads `dataset_column` from the first of `candidates` that is an otherwise ignored column.
// Returns whether there is one.
bool AssignIgnoredColumn(const Cells& names, std::initializer_list<std::string_view> candidates,
                         std::string_view dataset_column, std::span<Element> elements) {
  for (const std::string_view candidate : candidates) {
    const auto match = std::ranges::find(names, candidate, NormalizeName);
    if (match == names.end() || !elements[match - names.begin()].dataset_column.empty()) continue;
    elements[match - names.begin()].dataset_column = dataset_column;
    return true;
  }
  return false;
}

void IgnoreColumn(std::string_view dataset_column, std::span<Element> elements) {
  for (Element& element : elements) {
    if (element.dataset_column == dataset_column) element = {};
  }
}

// Finds the column that says who drove. Returns whether it limits the rows that have labels, or
// nullopt if the selected column does not exist.
std::optional<bool> AssignInterventionColumn(const Cells& names, const std::string& selected_name,
                                             bool has_separate_labels,
                                             std::span<Element> elements) {
  constexpr std::string_view kColumn = "expert_in_control";
  if (selected_name == "none") return false;
  if (!selected_name.empty()) {
    IgnoreColumn(kColumn, elements);
    const std::string name = NormalizeName(selected_name);
    return AssignIgnoredColumn(names, {name}, kColumn, elements) ? std::optional(true)
                                                                 : std::nullopt;
  }
  if (HasColumn(elements, kColumn)) return !has_separate_labels;
  return AssignIgnoredColumn(names, {"intervention", "is_intervention", "intervened"}, kColumn,
                             elements);
}

// Returns nullopt if the row is not a header: it lacks an observation, a label, or a column of
// `selection`.
std::optional<ParsedNames> ParseColumnNames(const Cells& names, const ColumnSelection& selection,
                                            bool is_driving_log) {
  std::vector<Element> elements;
  for (const std::string_view name : names) {
    Element element = ParseColumnName(name);
    const bool is_overridden =
        (!selection.observation.empty() && IsObservationColumn(element.dataset_column)) ||
        (!selection.label.empty() && element.dataset_column == "label");
    elements.push_back(is_overridden ? Element{} : std::move(element));
  }
  const bool has_label_names = HasColumn(elements, "label");
  for (const auto& [dataset_column, selected_names] :
       {std::pair("observation", &selection.observation), {"label", &selection.label}}) {
    for (const auto& [index, name] : std::views::enumerate(*selected_names)) {
      const auto match = std::ranges::find(names, NormalizeName(name), NormalizeName);
      if (match == names.end()) return std::nullopt;
      elements[match - names.begin()] = {
          .dataset_column = dataset_column, .index = {index}, .is_selected = true};
    }
  }
  // In another program's log, `control_mode` means something else, such as position control.
  if (!HasColumn(elements, "expert_in_control")) IgnoreColumn("control_mode", elements);
  if (!HasColumn(elements, "label")) {
    for (Element& element : elements) {
      if (element.dataset_column == "action") element.dataset_column = "label";
    }
  }
  const bool has_observation = is_driving_log || std::ranges::any_of(elements, IsObservationColumn,
                                                                     &Element::dataset_column);
  if (!has_observation || !HasColumn(elements, "label")) return std::nullopt;

  const std::optional<bool> limits_labels = AssignInterventionColumn(
      names, selection.intervention, has_label_names || HasColumn(elements, "action"), elements);
  if (!limits_labels) return std::nullopt;
  AssignIgnoredColumn(names, {"task", "task_name", "instruction", "task_index", "task_id"}, "task",
                      elements);
  AssignIgnoredColumn(names, {"tags"}, "tags", elements);
  AssignIgnoredColumn(names, {"success", "is_success", "next.success"}, "success", elements);
  if (!HasColumn(elements, "time"))
    AssignIgnoredColumn(names, {"timestamp"}, "timestamp", elements);
  const bool labels_only_interventions = *limits_labels && !HasColumn(elements, "labelled");
  return ParsedNames{std::move(elements), labels_only_interventions};
}

// Sets `mapping.element_names`, unless every column has only an index.
absl::Status NameElements(const Cells& names, ColumnMapping& mapping) {
  const auto has_word = [&](size_t cell) {
    const Element element = ParseColumnName(names[cell]);
    return element.is_named || element.dataset_column.empty();
  };
  if (std::ranges::none_of(mapping.cell_indices, has_word)) return absl::OkStatus();
  // The prefix is dropped, so that action_x matches label_x, unless that makes two names equal.
  std::string_view duplicate;
  for (const bool drops_prefix : {true, false}) {
    absl::flat_hash_set<std::string> unique_names;
    mapping.element_names.clear();
    for (const size_t cell : mapping.cell_indices) {
      std::string_view name = names[cell];
      const size_t word_offset =
          name.find_first_not_of(kWordSeparators, name.find_first_of(kWordSeparators));
      if (drops_prefix && ParseColumnName(name).is_named && word_offset != std::string_view::npos) {
        name.remove_prefix(word_offset);
      }
      mapping.element_names.push_back(MakeValidUtf8(NormalizeName(name), kMaxNameBytes));
      if (!unique_names.insert(mapping.element_names.back()).second) duplicate = names[cell];
    }
    if (unique_names.size() == mapping.cell_indices.size()) return absl::OkStatus();
  }
  return InvalidArgument("two columns have the name '%s'", duplicate);
}

// Sorts `mapping.cell_indices` by element index, and derives `mapping.shape`.
absl::Status SortElements(const Cells& names, std::span<Element> elements, ColumnMapping& mapping) {
  std::vector<size_t>& cells = mapping.cell_indices;
  if (std::ranges::any_of(cells, [&](size_t cell) { return elements[cell].is_named; })) {
    for (const auto [index, cell] : std::views::enumerate(cells)) elements[cell].index = {index};
  }
  const auto get_index = [&](size_t cell) -> const std::vector<int64_t>& {
    return elements[cell].index;
  };
  std::ranges::stable_sort(cells, {}, get_index);
  if (const auto duplicate = std::ranges::adjacent_find(cells, {}, get_index);
      duplicate != cells.end()) {
    return InvalidArgument("the columns '%s' and '%s' refer to the same element",
                           names[duplicate[0]], names[duplicate[1]]);
  }
  double element_count = 1;  // An integer could overflow.
  for (const auto [first, last] :
       std::views::zip(get_index(cells.front()), get_index(cells.back()))) {
    element_count *= static_cast<double>(mapping.shape.emplace_back(last - first + 1));
  }
  if (element_count != static_cast<double>(cells.size())) {
    return InvalidArgument("a column is missing between '%s' and '%s'", names[cells.front()],
                           names[cells.back()]);
  }
  return absl::OkStatus();
}

// Fills in `header.columns` and `header.ignored_columns`.
absl::Status MapColumns(std::span<Element> elements, Header& header) {
  for (size_t cell = 0; cell < elements.size(); ++cell) {
    if (!elements[cell].dataset_column.empty()) {
      ColumnMapping& mapping = header.columns[elements[cell].dataset_column];
      mapping.cell_indices.push_back(cell);
      mapping.is_selected = elements[cell].is_selected;
    } else if (!header.names[cell].empty() && !(header.is_driving_log && cell == 0)) {
      header.ignored_columns.emplace_back(header.names[cell]);
    }
  }
  for (auto& [name, mapping] : header.columns) {
    ABSL_RETURN_IF_ERROR(SortElements(header.names, elements, mapping));
    if (IsObservationColumn(name) || name == "label" || name == "action") {
      ABSL_RETURN_IF_ERROR(NameElements(header.names, mapping));
    }
  }
  return absl::OkStatus();
}

bool IsJpegPath(std::string_view cell) {
  return absl::EndsWithIgnoreCase(cell, ".jpg") || absl::EndsWithIgnoreCase(cell, ".jpeg");
}

bool IsDrivingLogRow(const Cells& cells) {
  return cells.size() >= kDrivingLogColumns.size() && IsJpegPath(cells[0]) && IsJpegPath(cells[1]);
}

}  // namespace

absl::StatusOr<Header> FindHeader(std::string_view text, const ColumnSelection& selection) {
  ColumnSelection driving_log_selection = selection;
  if (selection.label.empty()) driving_log_selection.label = {"steering"};
  Cells cells;
  for (const char separator : kSeparators) {
    Tokenizer tokenizer(text, separator);
    for (int i = 0; i < kMaxRowsSearched; ++i) {
      const Tokenizer before_row = tokenizer;
      if (!tokenizer.ReadRow(cells)) break;
      const bool is_driving_log = IsDrivingLogRow(cells);
      // A driving log's header is optional, so the log is recognized by its first data row.
      if (!is_driving_log && NormalizeName(cells[0]) == kDrivingLogColumns[0]) continue;
      Cells names = is_driving_log ? Cells(std::from_range, kDrivingLogColumns) : cells;
      while (names.back().empty()) names.pop_back();
      std::optional<ParsedNames> parsed = ParseColumnNames(
          names, is_driving_log ? driving_log_selection : selection, is_driving_log);
      if (!parsed) continue;
      Header header{.names = std::move(names),
                    .is_driving_log = is_driving_log,
                    .labels_only_interventions = parsed->labels_only_interventions,
                    .data_rows = is_driving_log ? before_row : tokenizer};
      ABSL_RETURN_IF_ERROR(MapColumns(parsed->elements, header));
      return header;
    }
  }
  std::vector<std::string> selected_names = selection.observation;
  selected_names.append_range(selection.label);
  if (!selection.intervention.empty() && selection.intervention != "none") {
    selected_names.push_back(selection.intervention);
  }
  if (!selected_names.empty()) {
    return InvalidArgument(
        "expected a header with an observation, a label and the selected columns (%s)",
        absl::StrJoin(selected_names, ", "));
  }
  return InvalidArgument(
      "expected a driving log, or a header such as obs_0,obs_1,action_0, separated by commas, "
      "semicolons or tabs; for other column names, pass --observation A,B and --label C");
}

std::vector<std::string> GetCsvNames(const Header& header, const std::string& dataset_column) {
  std::vector<std::string> names;
  for (const size_t cell : header.columns.at(dataset_column).cell_indices) {
    names.emplace_back(header.names[cell]);
  }
  return names;
}

}  // namespace daggerfleet::csv
