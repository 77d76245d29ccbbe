// Estimates the peak memory of training and publishing, before any of it is allocated.

#ifndef DAGGERFLEET_SERVER_LEARNER_MEMORY_ESTIMATE_H_
#define DAGGERFLEET_SERVER_LEARNER_MEMORY_ESTIMATE_H_

#include <cstdint>

#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// It excludes the encoded labels, which the MemoryBudget limits.
struct MemoryEstimate {
  // Weights, optimizer state, checkpoints, policy files, statistics and samples of raw rows.
  int64_t fixed_bytes = 0;
  // The minibatch, activations and gradient of each member that is being trained.
  int64_t bytes_per_thread = 0;

  int64_t GetTotalBytes(int64_t thread_count) const {
    return fixed_bytes + thread_count * bytes_per_thread;
  }
};

// Returns the needs of a BuiltinLearner. `run` must have a resolved config.
MemoryEstimate EstimateLearnerMemory(const store::RunDefinition& run);

// Returns the needs of importing, validating and storing an uploaded model.
int64_t EstimateUploadMemory(int64_t file_bytes);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MEMORY_ESTIMATE_H_
