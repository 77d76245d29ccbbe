// Rebuilds the records of a dataset that can be derived from its other records. Nothing else may
// use the store while a function here writes to it.

#ifndef DAGGERFLEET_SERVER_STORE_DATASET_REPAIR_H_
#define DAGGERFLEET_SERVER_STORE_DATASET_REPAIR_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/server/store/stored_dataset.h"

namespace daggerfleet {

struct RecordCounts {
  int64_t batches = 0;  // Up to the run's last batch that has a record.
  int64_t discards = 0;
};

// Counts a run's keys, regardless of its state.
absl::StatusOr<RecordCounts> CountRecords(const Store& store, std::string_view run_id);

// Restores the run's segment list and its entries in the segments' owners, drops discard records
// that cannot be read, and sets the batch and discard counts in `state`.
absl::Status RepairRunRecords(Store& store, std::string_view run_id, store::RunState& state);

// Rewrites the label index, the spans and the episode records of every segment from its batches. It
// keeps the attributes that can be read.
absl::Status RebuildIndexes(Store& store, std::string_view run_id, const StoredDataset& dataset);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_DATASET_REPAIR_H_
