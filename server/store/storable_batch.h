// Splits a batch into its record and its frames.

#ifndef DAGGERFLEET_SERVER_STORE_STORABLE_BATCH_H_
#define DAGGERFLEET_SERVER_STORE_STORABLE_BATCH_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "daggerfleet/store/dataset.pb.h"

namespace daggerfleet {

struct StorableBatch {
  const v1::Batch& batch() const { return record.batch(); }
  v1::Batch& mutable_batch() { return *record.mutable_batch(); }
  // Returns the size of the record and the frames.
  int64_t CountBytes() const;
  // The batch must have more than `row_count` rows.
  void DropFirstRows(int64_t row_count);

  // Its batch still has `episodes`, which the writers move to the episodes' records.
  store::BatchRecord record;
  // For each of `record.frame_fields`, a serialized v1.Column.Frame for each row.
  std::vector<std::vector<std::string>> frames;
};

// Whether each row of `field` is large enough to be worth a record of its own.
bool IsStoredAsFrames(const v1::Field& field);

// Moves to `frames` the observation columns that are large or already have frames, and compresses
// those that have none. `batch` must be valid for `spaces`.
StorableBatch SplitBatch(const v1::Spaces& spaces, v1::Batch batch);

// Checks that the columns have the sizes that `spaces` requires, which makes the batch safe to
// read. It does not check values, whose limits differ between releases. DataLoss: a size is wrong.
absl::Status CheckColumnSizes(const v1::Spaces& spaces, const store::BatchRecord& record);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_STORABLE_BATCH_H_
