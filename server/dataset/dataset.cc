#include "daggerfleet/server/dataset/dataset.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/server/dataset/batch_reading.h"

namespace daggerfleet {

Dataset::Dataset(const Store& store, const store::RunDefinition& run,
                 std::vector<RowConsumer*> consumers)
    : store_(store),
      run_(run),
      consumers_(std::move(consumers)),
      rules_(run.config().sampling()),
      correction_share_(GetCorrectionShare(run.config())) {}

absl::Status Dataset::CatchUp(const DatasetSnapshot& snapshot, const std::stop_token& stop) {
  if (stored_ && !is_incomplete_ && !IsNewerSnapshot(snapshot, stored_->snapshot())) {
    return absl::OkStatus();
  }
  const DatasetSnapshot earlier = stored_ ? stored_->snapshot() : snapshot;
  int64_t first_batch_number = stored_ ? earlier.batch_count : 0;
  ABSL_ASSIGN_OR_RETURN(stored_, StoredDataset::Open(store_, run_, snapshot));

  const bool was_incomplete = std::exchange(is_incomplete_, true);
  bool can_append = !was_incomplete && (snapshot.label_revision == earlier.label_revision ||
                                        !HasRowRevisions(snapshot, earlier));
  EpisodeSet included_ids;
  if (can_append) {
    ABSL_ASSIGN_OR_RETURN(can_append, UpdateEpisodes(earlier, included_ids));
  }
  if (can_append) {
    ABSL_RETURN_IF_ERROR(DeliverSkippedLabels(included_ids, stop));
  } else {
    Clear();
    first_batch_number = 0;
  }
  ABSL_RETURN_IF_ERROR(DeliverNewLabels(first_batch_number, stop));
  if (std::exchange(has_stale_weights_, false)) {
    const LabelWeights weights = ComputeWeights();
    for (RowConsumer* consumer : consumers_) consumer->SetWeights(weights);
  }
  is_incomplete_ = false;
  return absl::OkStatus();
}

void Dataset::Clear() {
  labels_.clear();
  episodes_.clear();
  has_stale_weights_ = true;
  for (RowConsumer* consumer : consumers_) consumer->ClearRows();
}

absl::StatusOr<bool> Dataset::UpdateEpisodes(const DatasetSnapshot& earlier,
                                             EpisodeSet& included_ids) {
  const bool has_discarded_labels = stored_->snapshot().label_revision > earlier.label_revision;
  if (episodes_.empty() || (!uses_episode_records() && !has_discarded_labels)) return true;
  ABSL_ASSIGN_OR_RETURN(std::optional<std::vector<int64_t>> changed_ids,
                        stored_->ListChangedEpisodes(earlier));
  if (!changed_ids) changed_ids.emplace(std::from_range, std::views::keys(episodes_));
  for (const int64_t id : *changed_ids) {
    const auto entry = episodes_.find(id);
    if (entry == episodes_.end()) continue;
    LabelledEpisode& episode = entry->second;
    const double earlier_weight = episode.weight;
    ABSL_RETURN_IF_ERROR(LoadEpisode(id, episode));
    if (episode.weight == earlier_weight) continue;
    if (episode.weight == 0 && episode.has_delivered_labels) return false;
    if (earlier_weight == 0) included_ids.insert(id);
    has_stale_weights_ |= episode.has_delivered_labels;
  }
  return true;
}

absl::Status Dataset::LoadEpisode(int64_t episode_id, LabelledEpisode& episode) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<StoredEpisode> record,
                        stored_->FindEpisode(episode_id));
  episode.weight = record ? rules_.ComputeWeight(*record) : 0;
  if (record && record->totals.has_first_policy_step()) {
    episode.first_policy_step = record->totals.first_policy_step();
  }
  return absl::OkStatus();
}

absl::StatusOr<Dataset::LabelledEpisode*> Dataset::FindOrAddEpisode(int64_t episode_id) {
  const auto [entry, is_new] = episodes_.try_emplace(episode_id);
  if (is_new && uses_episode_records()) {
    ABSL_RETURN_IF_ERROR(LoadEpisode(episode_id, entry->second));
  }
  return &entry->second;
}

absl::Status Dataset::DeliverSkippedLabels(const EpisodeSet& episode_ids,
                                           const std::stop_token& stop) {
  std::set<int64_t> batch_numbers;
  for (const int64_t id : episode_ids) {
    batch_numbers.insert_range(std::exchange(episodes_.at(id).skipped_batches, {}));
  }
  for (const int64_t number : batch_numbers) {
    ABSL_RETURN_IF_ERROR(DeliverBatch(number, &episode_ids, stop));
  }
  return absl::OkStatus();
}

absl::Status Dataset::DeliverNewLabels(int64_t first_batch_number, const std::stop_token& stop) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<store::LabelIndexEntry> entries,
                        stored_->ReadLabelIndex(first_batch_number));
  AssignmentOrder order;
  for (const store::LabelIndexEntry& entry : entries) {
    if (entry.label_count() == 0) continue;
    order.AddBatch(entry.batch_number(), run_.config().sync() ? entry.assignment() : 0);
  }
  for (const int64_t number : order.ListBatchNumbers()) {
    ABSL_RETURN_IF_ERROR(DeliverBatch(number, /*episode_ids=*/nullptr, stop));
  }
  return absl::OkStatus();
}

absl::Status Dataset::DeliverBatch(int64_t batch_number, const EpisodeSet* episode_ids,
                                   const std::stop_token& stop) {
  if (stop.stop_requested()) return absl::CancelledError();
  ABSL_ASSIGN_OR_RETURN(const StoredBatch batch, stored_->ReadBatch(batch_number));
  const FlagColumn labelled(batch.batch(), "labelled");
  const ScalarColumn<int64_t> row_episode_ids(batch.batch(), "episode");
  std::vector<int64_t> rows;
  for (const int64_t row : batch.ListVisibleRows()) {
    if (!labelled[row]) continue;
    if (episode_ids != nullptr && !episode_ids->contains(row_episode_ids[row])) continue;
    ABSL_ASSIGN_OR_RETURN(LabelledEpisode* const episode, FindOrAddEpisode(row_episode_ids[row]));
    if (episode->weight > 0) {
      rows.push_back(row);
    } else if (episode->skipped_batches.empty() ||
               episode->skipped_batches.back() != batch_number) {
      episode->skipped_batches.push_back(batch_number);
    }
  }
  return ReadRowChunks(*stored_, batch, rows, GetObservationSize(run_.spaces()),
                       [&](const v1::Batch& chunk, std::span<const int64_t> chunk_rows) {
                         return DeliverRows(batch_number, chunk, chunk_rows);
                       });
}

absl::Status Dataset::DeliverRows(int64_t batch_number, const v1::Batch& chunk,
                                  std::span<const int64_t> rows) {
  const ScalarColumn<int64_t> episode_ids(chunk, "episode");
  const ScalarColumn<int32_t> steps(chunk, "step");
  const ControlModeColumn control_modes(chunk);
  std::vector<RowId> ids(rows.size());
  for (int64_t i = 0; i < chunk.rows(); ++i) {
    LabelledEpisode& episode = episodes_.at(episode_ids[i]);
    episode.has_delivered_labels = true;
    const bool follows_policy = episode.first_policy_step && *episode.first_policy_step < steps[i];
    labels_.push_back(
        {.episode = &episode,
         .is_correction = follows_policy && control_modes[i] == ControlMode::kExpert});
    ids[i] = {.batch_number = batch_number, .row = rows[i]};
  }
  has_stale_weights_ = true;
  try {
    for (RowConsumer* consumer : consumers_) consumer->ConsumeRows(chunk, ids);
  } catch (const std::system_error& error) {
    return absl::UnavailableError(error.what());
  }
  return absl::OkStatus();
}

LabelWeights Dataset::ComputeWeights() const {
  if (!uses_episode_records()) return {};
  std::vector<WeightedLabel> labels;
  labels.reserve(labels_.size());
  for (const DeliveredLabel& label : labels_) {
    labels.push_back({.weight = label.episode->weight, .is_correction = label.is_correction});
  }
  return {labels, correction_share_};
}

}  // namespace daggerfleet
