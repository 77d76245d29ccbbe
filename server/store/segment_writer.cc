#include "daggerfleet/server/store/segment_writer.h"

#include <algorithm>
#include <ranges>

#include "absl/container/node_hash_map.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/episode_attributes.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/row_summarizer.h"
#include "daggerfleet/server/store/stored_episode.h"

namespace daggerfleet {
namespace {

// Spans grow with the dataset, so that curves have enough points early and few records later. The
// maximum bounds the batches that must be read for a span that is hidden in part.
int64_t ComputeMaxSpanRows(int64_t stored_row_count) {
  return std::clamp<int64_t>(stored_row_count / 128, 64, 1024);
}

// An episode that has rows in the batch that is being indexed.
struct OpenEpisode {
  void FinishBatchPart(int64_t batch_number) {
    if (row_count == 0) return;
    AddBatchPart({batch_number, std::exchange(row_count, 0)}, *record.mutable_last_span());
  }

  store::EpisodeRecord record;
  int64_t row_count = 0;  // The rows of `record.last_span` that are in this batch.
};

}  // namespace

int64_t ComputeEpisodeIdLimit(const v1::Batch& batch) {
  const ScalarColumn<int64_t> episode_ids(batch, "episode");
  int64_t limit = 0;
  for (int64_t row = 0; row < batch.rows(); ++row) limit = std::max(limit, episode_ids[row] + 1);
  return limit;
}

IndexedEpisodes SegmentWriter::WriteBatch(int64_t batch_number, StorableBatch& storable,
                                          int64_t episode_id_limit) {
  for (int index = 0; index < storable.record.frame_fields_size(); ++index) {
    for (int64_t row = 0; row < storable.batch().rows(); ++row) {
      transaction_.PutBlob(
          keys::MakeFrameKey(segment_.id(), batch_number, storable.record.frame_fields(index), row),
          std::move(storable.frames[index][row]));
    }
  }
  google::protobuf::RepeatedPtrField<v1::EpisodeAttributes> updates;
  updates.Swap(storable.mutable_batch().mutable_episodes());
  transaction_.PutRecord(keys::MakeBatchRecordKey(segment_.id(), batch_number), storable.record);
  updates.Swap(storable.mutable_batch().mutable_episodes());
  return IndexBatch(batch_number, storable.record, episode_id_limit);
}

IndexedEpisodes SegmentWriter::IndexBatch(int64_t batch_number, const store::BatchRecord& record,
                                          int64_t episode_id_limit) {
  const v1::Batch& batch = record.batch();
  IndexedEpisodes indexed;
  absl::node_hash_map<int64_t, OpenEpisode> episodes;
  const auto open_episode = [&](int64_t id) -> OpenEpisode& {
    const auto [entry, is_inserted] = episodes.try_emplace(id);
    if (!is_inserted) return entry->second;
    store::EpisodeRecord& episode = entry->second.record;
    if (auto stored = id < episode_id_limit ? LoadEpisode(id) : std::nullopt) {
      episode = *std::move(stored);
    } else {
      indexed.new_ids.insert(id);
    }
    if (episode.discarded()) indexed.discarded_ids.insert(id);
    const store::Span& span = episode.last_span();
    if (span.source() != batch.source() || span.token() != batch.token()) CloseSpan(episode);
    return entry->second;
  };

  const RowSummarizer rows(record);
  store::LabelIndexEntry labels;
  OpenEpisode* episode = nullptr;
  bool has_episode_end = false;
  for (int32_t row = 0; row < batch.rows(); ++row) {
    if (!record.erased().empty() && record.erased()[row] != 0) continue;
    if (episode == nullptr || rows.GetEpisode(row) != episode->record.last_span().episode()) {
      episode = &open_episode(rows.GetEpisode(row));
    }
    const int64_t row_id = record.first_row_id() + row;
    if (episode->record.last_span().totals().step_count() >=
        ComputeMaxSpanRows(segment_.first_row_id() + row_id)) {
      episode->FinishBatchPart(batch_number);
      CloseSpan(episode->record);
    }
    rows.AddRow(row, row_id, *episode->record.mutable_last_span());
    ++episode->row_count;

    if (rows.IsLabelled(row)) labels.set_label_count(labels.label_count() + 1);
    if (episode->record.is_policy_in_control() && rows.IsExpertStep(row)) {
      labels.add_takeover_rows(row);
      labels.add_takeover_doubts(rows.GetDoubt(row));
    }
    episode->record.set_is_policy_in_control(rows.IsPolicyStep(row) && !rows.EndsEpisode(row));
    has_episode_end |= rows.EndsEpisode(row);
  }
  // A recorder may end an episode without flagging its last row, and report only a result.
  if (episode != nullptr && !has_episode_end && !batch.results().empty()) {
    episode->record.mutable_last_span()->mutable_totals()->set_reported_return(
        batch.results().rbegin()->total_reward());
  }

  for (auto& [id, open] : episodes) {
    open.FinishBatchPart(batch_number);
    SaveEpisode(id, open.record);
  }
  if (labels.label_count() > 0 || !labels.takeover_rows().empty()) {
    labels.set_batch_number(batch_number);
    labels.set_assignment(batch.assignment());
    transaction_.PutRecord(keys::MakeLabelIndexKey(segment_.id(), batch_number), labels);
  }
  return indexed;
}

void SegmentWriter::ApplyEpisodeUpdates(v1::Batch& batch) {
  google::protobuf::RepeatedPtrField<v1::EpisodeAttributes> applied;
  for (v1::EpisodeAttributes& update : *batch.mutable_episodes()) {
    if (UpdateEpisode(update)) applied.Add(std::move(update));
  }
  *batch.mutable_episodes() = std::move(applied);
}

bool SegmentWriter::UpdateEpisode(const v1::EpisodeAttributes& update, bool clears_success) {
  std::optional<store::EpisodeRecord> episode = LoadEpisode(update.episode());
  if (!episode) return false;
  if (clears_success) {
    episode->set_clears_success(true);
    episode->mutable_attributes()->clear_success();
  }
  MergeEpisodeAttributes(update, *episode->mutable_attributes());
  SaveEpisode(update.episode(), *episode);
  return true;
}

bool SegmentWriter::MarkDiscarded(int64_t episode_id) {
  std::optional<store::EpisodeRecord> episode = LoadEpisode(episode_id);
  if (!episode) return false;
  episode->set_discarded(true);
  SaveEpisode(episode_id, *episode);
  return true;
}

std::optional<store::EpisodeRecord> SegmentWriter::LoadEpisode(int64_t episode_id) {
  if (auto episode = FindEpisodeRecord(segment_.id(), episode_id)) return episode;
  if (segment_.first_batch() == 0) return std::nullopt;
  if (!segments_) {
    segments_ = transaction_.GetRecord<store::SegmentList>(keys::MakeSegmentListKey(run_id_));
  }
  const auto& segments = segments_->segments();
  const auto current = std::ranges::find(segments, segment_.id(), &store::Segment::id);
  for (const store::Segment& segment :
       std::ranges::subrange(segments.begin(), current) | std::views::reverse) {
    if (const auto earlier = FindEpisodeRecord(segment.id(), episode_id)) {
      store::EpisodeRecord episode;
      episode.set_is_policy_in_control(earlier->is_policy_in_control());
      episode.set_discarded(earlier->discarded());
      return episode;
    }
  }
  return std::nullopt;
}

std::optional<store::EpisodeRecord> SegmentWriter::FindEpisodeRecord(std::string_view segment_id,
                                                                     int64_t episode_id) {
  auto episode =
      transaction_.GetRecord<store::EpisodeRecord>(keys::MakeEpisodeKey(segment_id, episode_id));
  if (!episode.has_attributes()) return std::nullopt;
  return episode;
}

void SegmentWriter::SaveEpisode(int64_t episode_id, store::EpisodeRecord& episode) {
  episode.mutable_attributes()->set_episode(episode_id);
  transaction_.PutRecord(keys::MakeEpisodeKey(segment_.id(), episode_id), episode);
}

void SegmentWriter::CloseSpan(store::EpisodeRecord& episode) {
  if (!episode.has_last_span()) return;
  transaction_.PutRecord(
      keys::MakeSpanKey(segment_.id(), episode.last_span().episode(), episode.closed_span_count()),
      episode.last_span());
  episode.set_closed_span_count(episode.closed_span_count() + 1);
  episode.clear_last_span();
}

}  // namespace daggerfleet
