// Changes a run's dataset, and keeps the counters in its state consistent with it.

#ifndef DAGGERFLEET_SERVER_STORE_DATASET_WRITER_H_
#define DAGGERFLEET_SERVER_STORE_DATASET_WRITER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/server/store/batches.h"
#include "daggerfleet/server/store/segment_writer.h"
#include "daggerfleet/server/store/stored_episode.h"

namespace daggerfleet {

// A segment that was written before a run listed it.
struct StagedSegment {
  std::string id;
  int64_t batch_count = 0;
  RowCount rows;
  int64_t expert_call_count = 0;
};

// Holds no state of its own, so one can be made for each change. The caller writes `state` in the
// same transaction. Not thread-safe.
class DatasetWriter {
 public:
  // The arguments must outlive the writer.
  DatasetWriter(Transaction& transaction, const store::RunDefinition& run, store::RunState& state)
      : transaction_(transaction), run_(run), state_(state) {}

  // Stores the batch's rows, if it has any, and moves its frames. It then applies `Batch.episodes`,
  // and removes those whose episodes have no rows. Returns the number of its rows that are visible.
  // See SegmentWriter::WriteBatch() for `episode_id_limit`.
  RowCount AppendBatch(StorableBatch& batch, int64_t episode_id_limit = kNoEpisodeIdLimit);
  RowCount AppendBatch(StorableBatch&& batch) { return AppendBatch(batch); }
  // Appends imported batches in constant time. The segment becomes the open one.
  void AppendSegment(const StagedSegment& segment);

  // Returns false, and changes nothing, if the episode has no stored row.
  bool UpdateEpisode(const v1::EpisodeAttributes& update, bool clears_success = false);
  // Hides all rows of an episode, including later ones. Returns those that were visible.
  absl::StatusOr<RowCount> DiscardEpisode(int64_t episode_id);
  // Replaces the retractions. `change` is the resulting change in the number of visible rows.
  void SetRetractions(Retractions retractions, const RowCount& change);
  // Hides a damaged batch for good. Returns the rows that were visible. It is idempotent, and reads
  // every episode record, so the transaction must not have changed this dataset.
  absl::StatusOr<RowCount> QuarantineBatch(int64_t batch_number);

  // As in StoredDataset, but it includes the transaction's changes.
  absl::StatusOr<std::optional<StoredEpisode>> FindEpisode(int64_t episode_id) const;
  // Returns the number of the run's batch to which the key of a batch record or a frame belongs.
  std::optional<int64_t> FindBatchNumber(std::string_view key) const;

 private:
  // Opens a segment if the last one is sealed.
  SegmentWriter GetSegmentWriter();
  void LogEpisodeUpdate(int64_t episode_id);
  void AddToCounters(int64_t step_count, int64_t label_count);
  void SubtractHiddenRows(const RowCount& hidden);

  Transaction& transaction_;
  const store::RunDefinition& run_;
  store::RunState& state_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_DATASET_WRITER_H_
