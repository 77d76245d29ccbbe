#include "daggerfleet/server/dataset/episode_replay.h"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/data/view.h"
#include "daggerfleet/server/dataset/batch_reading.h"
#include "daggerfleet/server/dataset/episode_filter.h"

namespace daggerfleet {
namespace {

constexpr int64_t kMaxTimelineBins = 2000;
constexpr int64_t kMaxReplayElements = 2048;

absl::StatusOr<StoredEpisode> ReadEpisode(const StoredDataset& dataset, int64_t episode_id) {
  ABSL_ASSIGN_OR_RETURN(std::optional<StoredEpisode> episode, dataset.FindEpisode(episode_id));
  if (!episode) return MakeUnknownEpisodeError(episode_id);
  return *std::move(episode);
}

std::vector<int64_t> ListEpisodeRows(const StoredBatch& batch, int64_t episode_id) {
  const ScalarColumn<int64_t> episode_ids(batch.batch(), "episode");
  std::vector<int64_t> rows = batch.ListVisibleRows();
  std::erase_if(rows, [&](int64_t row) { return episode_ids[row] != episode_id; });
  return rows;
}

// A row, as its index among the rows that a span has in a batch.
struct SpanRow {
  const store::Span* span = nullptr;
  int64_t batch_number = 0;
  int64_t index = 0;
};

std::optional<SpanRow> LocateRow(const StoredEpisode& episode, int64_t offset) {
  if (offset < 0) return std::nullopt;
  for (const store::Span& span : episode.spans) {
    if (offset >= span.totals().step_count()) {
      offset -= span.totals().step_count();
      continue;
    }
    for (const BatchPart& part : ListBatchParts(span)) {
      if (offset < part.row_count) return SpanRow{&span, part.batch_number, offset};
      offset -= part.row_count;
    }
  }
  return std::nullopt;
}

// Returns the field's neutral value if the batch omits the column.
Value ReadValue(const v1::Batch& batch, std::string_view column_name, const v1::Field& field,
                int64_t row) {
  const std::string_view column = GetColumnBytes(batch, column_name);
  if (column.empty()) return MakeNeutralValue(field);
  return Value::FromBytes(field.dtype(), column.substr(row * GetRowSize(field), GetRowSize(field)));
}

// Replaces the first elements of the observation in `view` by up to kMaxReplayElements.
void SetFullObservation(const Observation& observation, v1::View& view) {
  view.clear_observation();
  for (const Value& value : observation) {
    for (const double element :
         AsDoubles(value) | std::views::take(kMaxReplayElements - view.observation_size()))
      view.add_observation(element);
  }
}

v1::View MakeStepView(const v1::Spaces& spaces, const v1::Batch& batch, int64_t row) {
  Observation observation;
  for (const v1::Field& field : spaces.observation()) {
    observation.push_back(ReadValue(batch, GetColumnName(field), field, row));
  }
  v1::View view;
  AddStepToView(spaces, observation, ReadValue(batch, "action", spaces.action(), row),
                /*include_image=*/true, view);
  // A replay draws a built-in task from its whole observation.
  if (view.picture().empty()) SetFullObservation(observation, view);
  view.set_version(ScalarColumn<int64_t>(batch, "version")[row]);
  view.set_doubt(ScalarColumn<float>(batch, "doubt")[row]);
  view.set_failed(FlagColumn(batch, "failed")[row] != 0);
  const ControlMode mode = ControlModeColumn(batch)[row];
  // In a batch without the column `control_mode`, only the version identifies standby.
  const bool lacks_policy = mode == ControlMode::kPolicy && view.version() == 0;
  view.set_driver(ToDriver(lacks_policy ? ControlMode::kStandby : mode));
  return view;
}

}  // namespace

v1::EpisodeSummary MakeEpisodeSummary(const StoredEpisode& episode) {
  const store::RowTotals& totals = episode.totals;
  v1::EpisodeSummary summary;
  summary.set_episode(episode.id);
  summary.set_source(episode.source);
  summary.set_token(episode.token);
  summary.set_time(totals.start_time());
  summary.set_steps(totals.step_count());
  summary.set_labels(totals.label_count());
  summary.set_expert_steps(totals.expert_step_count());
  summary.set_total_reward(totals.reward_sum());
  summary.set_peak_doubt(totals.max_doubt());
  summary.set_failed(totals.failed());
  summary.set_ended(totals.ended());
  if (episode.attributes.has_success()) summary.set_success(episode.attributes.success());
  summary.set_task(episode.attributes.task());
  *summary.mutable_tags() = episode.attributes.tags().names();
  return summary;
}

absl::StatusOr<v1::Timeline> ReadTimeline(const StoredDataset& dataset, int64_t episode_id) {
  ABSL_ASSIGN_OR_RETURN(const StoredEpisode episode, ReadEpisode(dataset, episode_id));
  v1::Timeline timeline;
  *timeline.mutable_summary() = MakeEpisodeSummary(episode);
  const int64_t stride = (episode.totals.step_count() - 1) / kMaxTimelineBins + 1;
  timeline.set_stride(stride);
  int64_t episode_offset = 0;
  for (const int64_t number : ListEpisodeBatches(dataset, episode)) {
    ABSL_ASSIGN_OR_RETURN(const StoredBatch batch, dataset.ReadBatch(number));
    const ScalarColumn<float> doubts(batch.batch(), "doubt");
    const FlagColumn expert_in_control(batch.batch(), "expert_in_control");
    const FlagColumn failed(batch.batch(), "failed");
    for (const int64_t row : ListEpisodeRows(batch, episode_id)) {
      const auto bin = static_cast<int>(episode_offset++ / stride);
      if (bin == timeline.doubts_size()) {
        timeline.add_doubts(0);
        timeline.add_expert_in_control(false);
        timeline.add_failed(false);
      }
      timeline.set_doubts(bin, std::max(timeline.doubts(bin), doubts[row]));
      if (expert_in_control[row]) timeline.set_expert_in_control(bin, true);
      if (failed[row]) timeline.set_failed(bin, true);
    }
  }
  return timeline;
}

absl::StatusOr<v1::View> ReadStepView(const StoredDataset& dataset, const v1::Spaces& spaces,
                                      int64_t episode_id, int64_t episode_offset) {
  ABSL_ASSIGN_OR_RETURN(const StoredEpisode episode, ReadEpisode(dataset, episode_id));
  const std::optional<SpanRow> location = LocateRow(episode, episode_offset);
  if (!location || location->batch_number >= dataset.snapshot().batch_count) {
    return absl::NotFoundError(absl::StrFormat("episode %d has no row %d; expected 0 to %d",
                                               episode_id, episode_offset,
                                               episode.totals.step_count() - 1));
  }
  ABSL_ASSIGN_OR_RETURN(const StoredBatch batch, dataset.ReadBatch(location->batch_number));
  std::vector<int64_t> rows = ListEpisodeRows(batch, episode_id);
  std::erase_if(
      rows, [&](int64_t row) { return batch.first_row_id + row < location->span->first_row_id(); });
  if (location->index >= std::ssize(rows)) {
    return absl::DataLossError(
        absl::StrFormat("row %d of episode %d is in a damaged batch", episode_offset, episode_id));
  }
  ABSL_ASSIGN_OR_RETURN(const v1::Batch step,
                        dataset.ReadRows(batch, std::array{rows[location->index]}));
  return MakeStepView(spaces, step, /*row=*/0);
}

}  // namespace daggerfleet
