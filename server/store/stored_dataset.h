// Reads a run's batches, frames, label index and episodes from its segments.

#ifndef DAGGERFLEET_SERVER_STORE_STORED_DATASET_H_
#define DAGGERFLEET_SERVER_STORE_STORED_DATASET_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/server/store/batches.h"
#include "daggerfleet/server/store/stored_episode.h"

namespace daggerfleet {

// A batch with all of its stored rows.
struct StoredBatch {
  int64_t number = 0;
  // Row `i` has the id `first_row_id + i`. Restarts, forks and purges do not change it.
  int64_t first_row_id = 0;
  // For each row: whether it is discarded, retracted or erased.
  std::vector<bool> hidden;
  store::BatchRecord record;
  absl::Status damage;  // Why the batch has no rows, if it is damaged.

  // Has every column except observations, which only ReadRows() provides reliably. It has no
  // `episodes`. A damaged batch has no rows.
  const v1::Batch& batch() const { return record.batch(); }
  // Returns the indices of the rows that are not hidden.
  std::vector<int64_t> ListVisibleRows() const;
};

struct RowReadOptions {
  // The observation columns to read, by column name. Default: all.
  std::optional<std::vector<std::string>> observation_columns;
  // If false, a column that is stored as frames is returned in `Column.frames`.
  bool decodes_frames = true;
};

// A view of one snapshot of a run's dataset. It is cheap to open, and holds no rows: open one for
// each request or snapshot. Batch numbers and row ids count from the start of the run, whichever
// segments hold them.
//
// Batches and their visibility are exactly those of the snapshot. Episodes may also include rows
// and attributes that were committed after it.
//
// A damaged batch is reported to the store, which has the run quarantine it, and is read as a batch
// without rows. Every method returns NotFound if the run was deleted. Thread-safe.
class StoredDataset {
 public:
  using BatchVisitor = absl::FunctionRef<absl::Status(StoredBatch& batch)>;

  // `store` and `run` must outlive the result. It reads the segment list and the discard records.
  static absl::StatusOr<StoredDataset> Open(const Store& store, const store::RunDefinition& run,
                                            DatasetSnapshot snapshot);

  // Like Open(), but it reads through `transaction`, and so sees its changes. It supports only
  // ReadBatch() and FindEpisode(), and only FindEpisode() applies discards.
  static absl::StatusOr<StoredDataset> OpenUncommitted(Transaction& transaction,
                                                       const store::RunDefinition& run,
                                                       DatasetSnapshot snapshot);

  const DatasetSnapshot& snapshot() const { return snapshot_; }
  const store::SegmentList& segments() const { return segments_; }

  // Reads no frame. `number` must be below `snapshot().batch_count`.
  absl::StatusOr<StoredBatch> ReadBatch(int64_t number) const;
  // Visits the batches numbered [begin, end), faster than ReadBatch() can. `visit` may modify the
  // batch. Stops at the first error from `visit`, and returns it.
  absl::Status ScanBatches(int64_t begin, int64_t end, BatchVisitor visit) const;
  // Returns the batches from number `begin` on that have a label or a takeover, in order. An entry
  // also counts hidden rows.
  absl::StatusOr<std::vector<store::LabelIndexEntry>> ReadLabelIndex(int64_t begin) const;

  // Returns the given rows of `batch` with their observations. It reads only those rows' frames.
  // `rows` must be ascending and not hidden. DataLoss: a frame is damaged, which has been reported;
  // the caller should skip the batch. Aborted: a purge has erased a row since the snapshot.
  absl::StatusOr<v1::Batch> ReadRows(const StoredBatch& batch, std::span<const int64_t> rows,
                                     const RowReadOptions& options = {}) const;

  // Returns nullopt if the episode has no visible row. It reads batches only for a span that a
  // retraction hides in part.
  absl::StatusOr<std::optional<StoredEpisode>> FindEpisode(int64_t episode_id) const;
  // Returns every episode that has a visible row, in the order of their first visible rows.
  absl::StatusOr<std::vector<StoredEpisode>> ReadEpisodes() const;
  // Returns the sorted ids of the episodes that have had new rows, new attributes or a discard
  // since `earlier`. Returns nullopt if ReadEpisodes() is necessary or faster: after a retraction,
  // damage or thousands of new batches.
  absl::StatusOr<std::optional<std::vector<int64_t>>> ListChangedEpisodes(
      const DatasetSnapshot& earlier) const;
  // Returns the sorted ids of the episodes whose attributes have changed since `episode_revision`.
  absl::StatusOr<std::vector<int64_t>> ListUpdatedEpisodes(int64_t episode_revision) const;

  // Counts the visible rows from the episodes' records.
  absl::StatusOr<RowCount> CountVisibleRows() const;

  bool IsDiscarded(int64_t episode_id) const { return discarded_episodes_.contains(episode_id); }
  // Whether the batch was quarantined before the snapshot.
  bool IsDamaged(int64_t batch_number) const;
  const store::Segment& FindSegment(int64_t batch_number) const;
  // Returns the number of the snapshot's batches that precede the end of a segment.
  int64_t GetSegmentEnd(int segment_index) const;

 private:
  StoredDataset(const Store& store, Transaction* transaction, const store::RunDefinition& run,
                DatasetSnapshot snapshot)
      : store_(&store), transaction_(transaction), run_(&run), snapshot_(std::move(snapshot)) {}

  absl::Status LoadSegments();
  // Returns whether `key` exists.
  absl::StatusOr<bool> ReadRecord(const std::string& key,
                                  google::protobuf::MessageLite& record) const;
  absl::StatusOr<std::optional<std::string>> GetValue(const std::string& key) const;
  absl::Status CheckRunExists() const;
  // `value` is the result of reading the batch's record.
  absl::StatusOr<StoredBatch> ParseBatch(int64_t number,
                                         const absl::StatusOr<std::string_view>& value) const;
  absl::Status ReadFrames(const StoredBatch& batch, int field_index, std::span<const int64_t> rows,
                          bool decodes_frames, v1::Column& column) const;
  // Adds the visible rows of `span`, as `segment` stores it, to `episode`.
  absl::Status AddSpan(const store::Segment& segment, store::Span span,
                       StoredEpisode& episode) const;
  absl::Status AddRecord(const store::Segment& segment, store::EpisodeRecord record,
                         StoredEpisode& episode) const;

  const Store* store_;
  Transaction* transaction_;  // Null unless OpenUncommitted() was used.
  const store::RunDefinition* run_;
  DatasetSnapshot snapshot_;
  store::SegmentList segments_;
  absl::flat_hash_set<int64_t> discarded_episodes_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_STORED_DATASET_H_
