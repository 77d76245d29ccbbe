#include "daggerfleet/server/store/dataset_writer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/util/uuid.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/retractions.h"
#include "daggerfleet/server/store/segments.h"
#include "daggerfleet/server/store/stored_dataset.h"

namespace daggerfleet {
namespace {

RowCount CountVisibleRows(const Retractions& retractions, const IndexedEpisodes& episodes,
                          int64_t batch_number, const store::BatchRecord& record) {
  const v1::Batch& batch = record.batch();
  if (retractions.empty() && episodes.discarded_ids.empty()) {
    return {batch.rows(), CountLabels(batch)};
  }
  const std::vector<bool> retracted = ComputeRetractedRows(retractions, batch_number, record);
  const ScalarColumn<int64_t> episode_ids(batch, "episode");
  const FlagColumn labelled(batch, "labelled");
  RowCount count;
  for (int64_t row = 0; row < batch.rows(); ++row) {
    if (retracted[row] || episodes.discarded_ids.contains(episode_ids[row])) continue;
    ++count.steps;
    count.labels += labelled[row] != 0 ? 1 : 0;
  }
  return count;
}

}  // namespace

RowCount DatasetWriter::AppendBatch(StorableBatch& batch, int64_t episode_id_limit) {
  const v1::Batch& fields = batch.batch();
  if (fields.rows() == 0 && fields.episodes().empty()) return {};
  SegmentWriter writer = GetSegmentWriter();
  IndexedEpisodes episodes;
  RowCount visible;
  if (fields.rows() > 0) {
    const int64_t number = state_.batch_count();
    const store::Segment& segment = state_.open_segment();
    batch.record.set_first_row_id(state_.stored_row_count() - segment.first_row_id());
    episodes = writer.WriteBatch(number - segment.first_batch(), batch, episode_id_limit);
    visible = CountVisibleRows(state_.retractions(), episodes, number, batch.record);
    state_.set_batch_count(number + 1);
    state_.set_stored_row_count(state_.stored_row_count() + fields.rows());
    state_.mutable_status()->set_expert_calls(state_.status().expert_calls() +
                                              fields.expert_calls());
    AddToCounters(visible.steps, visible.labels);
  }
  writer.ApplyEpisodeUpdates(batch.mutable_batch());
  for (const v1::EpisodeAttributes& update : fields.episodes()) {
    if (!episodes.new_ids.contains(update.episode())) LogEpisodeUpdate(update.episode());
  }
  return visible;
}

void DatasetWriter::AppendSegment(const StagedSegment& segment) {
  OpenSegment(transaction_, run_.id(), segment.id, state_);
  state_.set_batch_count(state_.batch_count() + segment.batch_count);
  state_.set_stored_row_count(state_.stored_row_count() + segment.rows.steps);
  state_.mutable_status()->set_expert_calls(state_.status().expert_calls() +
                                            segment.expert_call_count);
  AddToCounters(segment.rows.steps, segment.rows.labels);
}

bool DatasetWriter::UpdateEpisode(const v1::EpisodeAttributes& update, bool clears_success) {
  if (!GetSegmentWriter().UpdateEpisode(update, clears_success)) return false;
  LogEpisodeUpdate(update.episode());
  return true;
}

absl::StatusOr<RowCount> DatasetWriter::DiscardEpisode(int64_t episode_id) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<StoredEpisode> episode, FindEpisode(episode_id));
  if (!GetSegmentWriter().MarkDiscarded(episode_id)) return RowCount();
  store::EpisodeRowCount discard;
  discard.set_episode(episode_id);
  transaction_.PutRecord(keys::MakeDiscardKey(run_.id(), state_.discard_count()), discard);
  state_.set_discard_count(state_.discard_count() + 1);
  if (!episode) return RowCount();
  const RowCount hidden{episode->totals.step_count(), episode->totals.label_count()};
  SubtractHiddenRows(hidden);
  return hidden;
}

void DatasetWriter::SetRetractions(Retractions retractions, const RowCount& change) {
  *state_.mutable_retractions() = std::move(retractions);
  state_.set_retraction_revision(state_.retraction_revision() + 1);
  SubtractHiddenRows({-change.steps, -change.labels});
}

absl::StatusOr<RowCount> DatasetWriter::QuarantineBatch(int64_t batch_number) {
  DatasetSnapshot snapshot = MakeDatasetSnapshot(state_);
  std::vector<int64_t>& damaged = snapshot.damaged_batches;
  if (std::ranges::binary_search(damaged, batch_number)) return RowCount();
  damaged.insert(std::ranges::lower_bound(damaged, batch_number), batch_number);
  ABSL_ASSIGN_OR_RETURN(const StoredDataset dataset,
                        StoredDataset::Open(transaction_.store(), run_, snapshot));
  ABSL_ASSIGN_OR_RETURN(const RowCount visible, dataset.CountVisibleRows());

  state_.mutable_damaged_batches()->Assign(damaged.begin(), damaged.end());
  state_.mutable_status()->set_damaged_batches(std::ssize(damaged));
  const RowCount hidden{state_.status().steps() - visible.steps,
                        state_.status().labels() - visible.labels};
  SubtractHiddenRows(hidden);
  return hidden;
}

absl::StatusOr<std::optional<StoredEpisode>> DatasetWriter::FindEpisode(int64_t episode_id) const {
  ABSL_ASSIGN_OR_RETURN(
      const StoredDataset dataset,
      StoredDataset::OpenUncommitted(transaction_, run_, MakeDatasetSnapshot(state_)));
  return dataset.FindEpisode(episode_id);
}

std::optional<int64_t> DatasetWriter::FindBatchNumber(std::string_view key) const {
  const auto dataset =
      StoredDataset::OpenUncommitted(transaction_, run_, MakeDatasetSnapshot(state_));
  if (!dataset.ok()) return std::nullopt;
  for (const store::Segment& segment : dataset->segments().segments()) {
    for (const std::string_view kind : {keys::kBatchKind, keys::kFrameKind}) {
      if (const auto offset = keys::ParseSegmentKey(key, segment.id(), kind)) {
        return segment.first_batch() + *offset;
      }
    }
  }
  return std::nullopt;
}

SegmentWriter DatasetWriter::GetSegmentWriter() {
  if (!state_.has_open_segment()) OpenSegment(transaction_, run_.id(), GenerateUuid(), state_);
  return {transaction_, state_.open_segment(), run_.id()};
}

void DatasetWriter::LogEpisodeUpdate(int64_t episode_id) {
  store::EpisodeUpdate update;
  update.set_episode(episode_id);
  transaction_.PutRecord(keys::MakeEpisodeUpdateKey(run_.id(), state_.episode_revision()), update);
  state_.set_episode_revision(state_.episode_revision() + 1);
}

void DatasetWriter::AddToCounters(int64_t step_count, int64_t label_count) {
  v1::RunStatus& status = *state_.mutable_status();
  status.set_steps(status.steps() + step_count);
  status.set_labels(status.labels() + label_count);
}

void DatasetWriter::SubtractHiddenRows(const RowCount& hidden) {
  AddToCounters(-hidden.steps, -hidden.labels);
  if (hidden.labels != 0) state_.set_label_revision(state_.label_revision() + 1);
}

}  // namespace daggerfleet
