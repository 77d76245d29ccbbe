// The part of ingest that needs none of a run's mutable state, and so runs off the commit thread.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_BATCH_PREPARER_H_
#define DAGGERFLEET_SERVER_COORDINATOR_BATCH_PREPARER_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/server/store/storable_batch.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

// A batch that has been validated and, if it is valid, whose large observations have been
// compressed and serialized. They are most of a large batch, and the commit thread never reads
// them.
class PreparedBatch {
 public:
  PreparedBatch() = default;

  const absl::Status& validation_status() const { return validation_status_; }
  // When the batch arrived, in Unix seconds.
  double arrival_time() const { return arrival_time_; }
  // The batch, which may lack observation columns. Use DropFirstRows() to change its rows.
  const v1::Batch& fields() const { return storable_.batch(); }
  v1::Batch& mutable_fields() { return storable_.mutable_batch(); }
  StorableBatch& storable() { return storable_; }

  // Removes the first `row_count` rows of a valid batch, which must have more than that.
  void DropFirstRows(int64_t row_count) { storable_.DropFirstRows(row_count); }

 private:
  friend class BatchPreparer;

  absl::Status validation_status_;
  double arrival_time_ = 0;
  StorableBatch storable_;
};

struct PreparedMessage {
  v1::WorkerMessage message;  // Without the batch of a delivery.
  PreparedBatch batch;        // Empty unless the message is a delivery.
};

// Immutable, and so thread-safe.
class BatchPreparer {
 public:
  // `spaces` must be valid.
  explicit BatchPreparer(v1::Spaces spaces);

  const v1::Spaces& spaces() const { return spaces_; }
  PreparedBatch PrepareBatch(v1::Batch batch) const;
  // A batch that has no clock offset gets `clock_offset`.
  PreparedMessage PrepareMessage(v1::WorkerMessage message, double clock_offset = 0) const;

 private:
  absl::Status DecodeSmallFrames(v1::Batch& batch) const;

  const v1::Spaces spaces_;
  const std::vector<ColumnSpec> schema_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_BATCH_PREPARER_H_
