#include "daggerfleet/client/cpp/csv/derived_columns.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "daggerfleet/client/cpp/csv/text.h"
#include "daggerfleet/core/data/episode_attributes.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/json.h"

namespace daggerfleet::csv {
namespace {

// Calls `compute_value` with each flat element index, in order.
template <typename Function>
void AddColumnIfMissing(Table& table, const std::string& name, int64_t width,
                        Function compute_value) {
  if (table.columns.contains(name)) return;
  TableColumn column{.csv_names = std::vector<std::string>(width, name)};
  for (int64_t i = 0; i < std::ssize(table.row_numbers) * width; ++i) {
    column.values.push_back(compute_value(i));
  }
  table.columns[name] = std::move(column);
}

// Returns NaN if the table does not have the column.
double GetValue(const Table& table, const std::string& name, int64_t row) {
  const auto column = table.columns.find(name);
  return column == table.columns.end() ? NAN : column->second.values[row];
}

std::string_view GetCell(const Table& table, const std::string& name, int64_t row) {
  const auto column = table.text_columns.find(name);
  return column == table.text_columns.end() ? std::string_view() : column->second[row];
}

// `text` is a JSON list of strings, or names that commas or semicolons separate.
v1::EpisodeAttributes::Tags ParseTags(std::string_view text) {
  v1::EpisodeAttributes::Tags tags;
  const Json list = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (list.is_array() && std::ranges::all_of(list, &Json::is_string)) {
    for (const Json& name : list) tags.add_names(name.get<std::string>());
    return tags;
  }
  for (const std::string_view name :
       absl::StrSplit(text, absl::ByAnyChar(",;"), absl::SkipWhitespace())) {
    tags.add_names(absl::StripAsciiWhitespace(name));
  }
  return tags;
}

}  // namespace

ColumnDeriver::ColumnDeriver(const v1::Field& action_field, bool labels_only_interventions)
    : neutral_action_(AsDoubles(MakeNeutralValue(action_field))),
      labels_only_interventions_(labels_only_interventions) {}

void ColumnDeriver::AddColumns(Table& table) {
  AddLabelColumns(table);
  AddEpisodeColumns(table);
}

void ColumnDeriver::AddLabelColumns(Table& table) const {
  const std::span<double> labels = table.columns["label"].values;
  const int64_t width = std::ssize(neutral_action_);
  AddColumnIfMissing(table, "labelled", 1, [&](int64_t row) {
    if (labels_only_interventions_ && GetValue(table, "expert_in_control", row) == 0) return false;
    return !std::ranges::all_of(labels.subspan(row * width, width),
                                [](double value) { return std::isnan(value); });
  });
  const std::span<const double> labelled = table.columns["labelled"].values;
  AddColumnIfMissing(table, "masked", width,
                     [&](int64_t i) { return labelled[i / width] > 0 && std::isnan(labels[i]); });
  AddColumnIfMissing(table, "expert_in_control", 1, [&](int64_t row) { return labelled[row] > 0; });
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    if (std::isnan(labels[i])) labels[i] = neutral_action_[i % width];
  }
  // A copy keeps the CSV names, so that errors name the columns that are in the file.
  table.columns.try_emplace("action", table.columns["label"]);
  if (!labels_only_interventions_) return;
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    if (labelled[i / width] == 0) labels[i] = neutral_action_[i % width];
  }
}

void ColumnDeriver::AddEpisodeColumns(Table& table) {
  AddColumnIfMissing(table, "episode", 1, [&](int64_t row) {
    const double step = GetValue(table, "step", row);
    const bool has_step_restarted = step <= 1 && step < previous_step_;
    if (has_episode_ended_ || has_step_restarted) ++current_episode_;
    previous_step_ = step;
    has_episode_ended_ =
        GetValue(table, "terminated", row) > 0 || GetValue(table, "truncated", row) > 0;
    return static_cast<double>(current_episode_);
  });
  std::vector<int64_t> step_indices;
  for (const double episode : table.columns["episode"].values) {
    // An empty cell is reported when the column is encoded.
    const size_t number = std::isnan(episode) ? 0 : static_cast<size_t>(episode);
    if (number >= episodes_.size()) episodes_.resize(number + 1);
    step_indices.push_back(episodes_[number].length++);
  }
  AddColumnIfMissing(table, "step", 1,
                     [&](int64_t row) { return static_cast<double>(step_indices[row]); });
}

absl::Status ColumnDeriver::AddEpisodeAttributes(const Table& table, v1::Batch& batch) {
  std::map<int64_t, v1::EpisodeAttributes> updates;
  const std::span<const double> numbers = table.columns.at("episode").values;
  for (int64_t row = 0; row < std::ssize(numbers); ++row) {
    const auto number = static_cast<int64_t>(numbers[row]);
    Episode& episode = episodes_[number];
    const auto validate_update = [&](std::string_view column) {
      return PrefixError(absl::StrFormat("row %d, column '%s'", table.row_numbers[row], column),
                         ValidateEpisodeAttributes(updates[number]));
    };
    const double success = GetValue(table, "success", row);
    if (!std::isnan(success) && (!episode.has_outcome || (success > 0 && !episode.succeeded))) {
      episode.has_outcome = true;
      episode.succeeded = success > 0;
      updates[number].set_success(episode.succeeded);
    }
    if (!GetCell(table, "task", row).empty() && !std::exchange(episode.has_task, true)) {
      updates[number].set_task(UnescapeText(GetCell(table, "task", row)));
      ABSL_RETURN_IF_ERROR(validate_update("task"));
    }
    if (!GetCell(table, "tags", row).empty() && !std::exchange(episode.has_tags, true)) {
      *updates[number].mutable_tags() = ParseTags(UnescapeText(GetCell(table, "tags", row)));
      ABSL_RETURN_IF_ERROR(validate_update("tags"));
    }
  }
  for (auto& [number, attributes] : updates) {
    attributes.set_episode(number);
    *batch.add_episodes() = std::move(attributes);
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet::csv
