#include "daggerfleet/server/coordinator/import_stager.h"

#include <algorithm>

#include "daggerfleet/core/util/uuid.h"
#include "daggerfleet/server/coordinator/training_outcomes.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/segments.h"

namespace daggerfleet {
namespace {

template <typename Message>
void KeepNewest(google::protobuf::RepeatedPtrField<Message>& messages) {
  messages.DeleteSubrange(0, std::max(messages.size() - kRecentEpisodeCount, 0));
}

}  // namespace

ImportStager::ImportStager(Store& store, int64_t origin) : store_(store), origin_(origin) {
  staged_.segment.id = GenerateUuid();
}

ImportStager::~ImportStager() {
  if (keeps_segment_) return;
  Transaction transaction(store_);
  transaction.AllowReservedSpace();
  EraseSegment(transaction, staged_.segment.id);
  transaction.Commit().IgnoreError();  // EraseOrphanSegments() will erase it.
}

absl::Status ImportStager::WriteBatches(std::span<PreparedBatch> batches) {
  StagedSegment& staged = staged_.segment;
  Transaction transaction(store_);
  store::SegmentOwners no_owners;
  no_owners.mutable_segment()->set_id(staged.id);
  transaction.PutRecord(keys::MakeOwnersKey(staged.id), no_owners);

  SegmentWriter writer(transaction, no_owners.segment());
  for (PreparedBatch& batch : batches) {
    v1::Batch& fields = batch.mutable_fields();
    QualifyEpisodes(fields, origin_);
    if (fields.rows() > 0) {
      batch.storable().record.set_first_row_id(staged.rows.steps);
      writer.WriteBatch(staged.batch_count++, batch.storable(), episode_id_limit_);
      episode_id_limit_ = std::max(episode_id_limit_, ComputeEpisodeIdLimit(fields));
      staged.rows.steps += fields.rows();
      staged.rows.labels += CountLabels(fields);
      staged.expert_call_count += fields.expert_calls();
    }
    writer.ApplyEpisodeUpdates(fields);
    RememberEpisodes(fields);
  }
  return transaction.Commit();
}

void ImportStager::RememberEpisodes(const v1::Batch& batch) {
  v1::Batch& recent = staged_.recent_episodes;
  for (const v1::EpisodeResult& result : batch.results()) {
    staged_.max_episode_length = std::max(staged_.max_episode_length, result.steps());
    recent.add_results()->set_total_reward(result.total_reward());
  }
  for (const v1::EpisodeAttributes& update : batch.episodes()) {
    if (!update.has_success()) continue;
    v1::EpisodeAttributes& outcome = *recent.add_episodes();
    outcome.set_episode(update.episode());
    outcome.set_success(update.success());
  }
  KeepNewest(*recent.mutable_results());
  KeepNewest(*recent.mutable_episodes());
}

}  // namespace daggerfleet
