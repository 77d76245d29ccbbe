// Verifies and repairs a run's dataset.

#ifndef DAGGERFLEET_SERVER_STORE_DATASET_CHECK_H_
#define DAGGERFLEET_SERVER_STORE_DATASET_CHECK_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/server/store/store.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

struct DatasetCheckResult {
  int64_t batch_count = 0;
  // "batch N: REASON" for each damaged batch, whether or not it was already quarantined.
  std::vector<std::string> damaged;
  // The key prefixes of the run's segments.
  std::vector<std::string> prefixes;
};

// Reads every batch, decodes every frame, and reports damaged ones to the store. Unless it finds
// new damage, it compares the batches with the counters, the episode records and the label index.
// DataLoss: they disagree. Cancelled: `should_continue` returned false.
absl::StatusOr<DatasetCheckResult> CheckDataset(const Store& snapshot,
                                                const store::RunDefinition& run,
                                                const store::RunState& state,
                                                absl::FunctionRef<bool()> should_continue);

// Makes `state`, which may be empty, describe the records that the store has: it quarantines the
// batches that cannot be read, and sets the counters. If the episode records or the label index
// disagree with the batches, it rebuilds them. Nothing else may use `store` meanwhile. The caller
// writes `state`.
absl::Status RecountDataset(Store& store, const store::RunDefinition& run, store::RunState& state);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_DATASET_CHECK_H_
