// Writes the batches, frames, label index and episode records of one segment.

#ifndef DAGGERFLEET_SERVER_STORE_SEGMENT_WRITER_H_
#define DAGGERFLEET_SERVER_STORE_SEGMENT_WRITER_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "daggerfleet/server/store/storable_batch.h"
#include "daggerfleet/server/store/store.h"

namespace daggerfleet {

// The `episode_id_limit` of a sender whose earlier episodes are not known.
inline constexpr int64_t kNoEpisodeIdLimit = std::numeric_limits<int64_t>::max();

// Returns the id after the batch's highest episode id, or 0 if it has no rows.
int64_t ComputeEpisodeIdLimit(const v1::Batch& batch);

// What a batch's rows added to the episode records.
struct IndexedEpisodes {
  absl::flat_hash_set<int64_t> new_ids;
  absl::flat_hash_set<int64_t> discarded_ids;
};

// Holds no state of its own, so one can be made for each transaction. Batch numbers and row ids
// count from the start of the segment. Not thread-safe.
class SegmentWriter {
 public:
  // Episodes continue from the segments that precede `segment` in the list of the run `run_id`. It
  // is not read if `segment.first_batch` is 0. `transaction` must outlive the writer.
  SegmentWriter(Transaction& transaction, store::Segment segment, std::string_view run_id = "")
      : transaction_(transaction), segment_(std::move(segment)), run_id_(run_id) {}

  // Writes a batch that has rows, and moves its frames. `storable.record.first_row_id` must be set.
  // It does not apply `Batch.episodes`. The batch's episodes from `episode_id_limit` on must be
  // new, which saves a lookup for each.
  IndexedEpisodes WriteBatch(int64_t batch_number, StorableBatch& storable,
                             int64_t episode_id_limit);
  // The part of WriteBatch() that writes the label index, the spans and the episode records. It
  // skips erased rows.
  IndexedEpisodes IndexBatch(int64_t batch_number, const store::BatchRecord& record,
                             int64_t episode_id_limit);

  // Applies `batch.episodes` in order, and removes those whose episodes have no stored row.
  void ApplyEpisodeUpdates(v1::Batch& batch);
  // These return false, and change nothing, if the episode has no stored row.
  bool UpdateEpisode(const v1::EpisodeAttributes& update, bool clears_success = false);
  bool MarkDiscarded(int64_t episode_id);

 private:
  // Returns the episode's record in this segment, which is new if only earlier segments have one.
  std::optional<store::EpisodeRecord> LoadEpisode(int64_t episode_id);
  std::optional<store::EpisodeRecord> FindEpisodeRecord(std::string_view segment_id,
                                                        int64_t episode_id);
  void SaveEpisode(int64_t episode_id, store::EpisodeRecord& episode);
  void CloseSpan(store::EpisodeRecord& episode);

  Transaction& transaction_;
  const store::Segment segment_;
  const std::string run_id_;
  std::optional<store::SegmentList> segments_;  // Read on first use.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_SEGMENT_WRITER_H_
