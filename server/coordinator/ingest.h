// Applies changes to a run's dataset, and tells the run's other parts about them.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_INGEST_H_
#define DAGGERFLEET_SERVER_COORDINATOR_INGEST_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/server/coordinator/batch_preparer.h"
#include "daggerfleet/server/coordinator/import_stager.h"
#include "daggerfleet/server/coordinator/scheduler.h"
#include "daggerfleet/server/coordinator/stream_owner.h"
#include "daggerfleet/server/store/dataset_writer.h"

namespace daggerfleet {

// Stores each batch exactly once. Every stream has a high-water mark, which is written in the same
// commit as the batch and the counters that it changes. Not thread-safe.
class Ingest {
 public:
  // The arguments must outlive this object.
  Ingest(RunContext& run, CreditAllocator& credits, TrainingController& training,
         EvaluationScheduler& evaluations, Scheduler& scheduler)
      : run_(run),
        credits_(credits),
        training_(training),
        evaluations_(evaluations),
        scheduler_(scheduler) {}

  // InvalidArgument: a field is out of range, or the spaces differ from the run's.
  absl::Status ValidateHello(const v1::Hello& hello) const;
  // Records the owner of the stream, and when it was first opened. `hello` must be valid.
  // PermissionDenied: the stream belongs to another token.
  absl::Status ClaimStream(CommitGroup& group, const v1::Hello& hello, const Sender& sender);
  // Counts a new stream in `joined_workers`. Raises the stream's high-water mark to `hello.acked`,
  // which is higher after a restore from a backup. Returns the total number of acked batches that
  // the stream has lost in this way.
  int64_t ResumeStream(CommitGroup& group, const v1::Hello& hello);
  // Stores or rejects the batch, unless it is a duplicate, and acks it after the commit. The ack
  // carries the reason for a rejection. Unavailable: `number` leaves a gap in the stream.
  absl::Status DeliverBatch(CommitGroup& group, Session& session, int64_t number,
                            PreparedBatch& batch);

  // Returns a new prefix for the episode ids of a stream or an import.
  int64_t AllocateOrigin();
  // Adds a staged import, or if `staged` is null, `batches`. They must be valid, and have their
  // source and token. Adds nothing if the stream already has batches.
  // InvalidArgument: `hello` is invalid. PermissionDenied: it names another token's worker stream.
  absl::StatusOr<v1::AddDataResponse> CommitImport(CommitGroup& group, const v1::Hello& hello,
                                                   const Sender& sender, const StagedImport* staged,
                                                   std::span<PreparedBatch> batches);

  // Returns the episode's new attributes.
  // NotFound: it has no visible row. InvalidArgument: the attributes exceed a limit.
  absl::StatusOr<v1::EpisodeAttributes> UpdateEpisode(CommitGroup& group,
                                                      const v1::UpdateEpisodeRequest& request);
  // Replaces the run's retractions, adds `change` to its counters, and restarts training from new
  // weights.
  void ApplyRetractions(CommitGroup& group, Retractions retractions, const RowCount& change);
  // Makes the retractions permanent, and seals the segments so that rows can be erased from them.
  void BeginPurge();
  // Hides the batch to which a damaged key belongs, if it is one of this run's. Idempotent. It must
  // precede the group's other changes to this dataset.
  void QuarantineRecord(CommitGroup& group, std::string_view key);

 private:
  // By id, the sampling weights of some episodes that have labels.
  using EpisodeWeights = std::map<int64_t, double>;

  DatasetWriter GetWriter(CommitGroup& group);
  absl::Status AcceptBatch(CommitGroup& group, Session& session, store::StreamRecord& stream,
                           PreparedBatch& batch);
  absl::Status AcceptAssignedBatch(CommitGroup& group, Session& session,
                                   store::StreamRecord& stream, PreparedBatch& batch);
  // The batch's episode ids must be qualified.
  void AppendBatch(CommitGroup& group, PreparedBatch& batch, int64_t episode_id_limit,
                   int64_t quiet_episode_count);
  void AppendStagedImport(CommitGroup& group, const StagedImport& staged);
  absl::Status DiscardEpisode(CommitGroup& group, int64_t episode_id);

  // Returns the weights of the stored episodes whose selection the batch may change.
  EpisodeWeights ReadAffectedWeights(CommitGroup& group, const v1::Batch& batch);
  // Tells training if a weight now differs from `previous`. If an episode that it has read is now
  // excluded, and `may_restart`, it restarts from new weights.
  void HandleWeightChanges(CommitGroup& group, const EpisodeWeights& previous, bool may_restart);
  // `first_batch` is at most the number of the first batch that had one of the labels.
  void HandleRemovedLabels(CommitGroup& group, int64_t first_batch);
  // Discards the weights, and outdates the versions that were fitted to the previous labels.
  void RestartTraining(CommitGroup& group);

  RunContext& run_;
  CreditAllocator& credits_;
  TrainingController& training_;
  EvaluationScheduler& evaluations_;
  Scheduler& scheduler_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_INGEST_H_
