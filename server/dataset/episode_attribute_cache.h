// Adds the outcomes, tasks and tags of episodes to outgoing batches.

#ifndef DAGGERFLEET_SERVER_DATASET_EPISODE_ATTRIBUTE_CACHE_H_
#define DAGGERFLEET_SERVER_DATASET_EPISODE_ATTRIBUTE_CACHE_H_

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/store/stored_dataset.h"

namespace daggerfleet {

// Reads an episode's record on first use, and again after its attributes have changed. Its size is
// bounded. Thread-safe.
class EpisodeAttributeCache {
 public:
  // Sets `batch.episodes` to the attributes of the episodes in the column `episode`. Episodes
  // without attributes are omitted. The snapshots of `dataset` must not go back in time.
  absl::Status FillAttributes(const StoredDataset& dataset, v1::Batch& batch)
      ABSL_LOCKS_EXCLUDED(mu_);

 private:
  absl::Status EvictOutdatedEntries(const StoredDataset& dataset)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  absl::Mutex mu_;
  int64_t episode_revision_ ABSL_GUARDED_BY(mu_) = 0;
  // The serialized attributes by episode id, or an empty string for an episode that has none.
  absl::flat_hash_map<int64_t, std::string> attributes_ ABSL_GUARDED_BY(mu_);
  int64_t cached_bytes_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_EPISODE_ATTRIBUTE_CACHE_H_
