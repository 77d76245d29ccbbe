// An in-memory copy of a run's episode records, for lists and curves.

#ifndef DAGGERFLEET_SERVER_DATASET_EPISODE_INDEX_H_
#define DAGGERFLEET_SERVER_DATASET_EPISODE_INDEX_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "daggerfleet/server/store/stored_dataset.h"

namespace daggerfleet {

// Reads every episode record once, and then only those that have changed. Thread-compatible.
class EpisodeIndex {
 public:
  // Advances to the snapshot of `dataset`, which must not be older than the previous one. After an
  // error, the call can be repeated.
  absl::Status CatchUp(const StoredDataset& dataset);

  bool Contains(int64_t episode_id) const { return indices_.contains(episode_id); }
  // The episodes that have a visible row, in the order of their first rows. Their spans lack
  // `batches`.
  const std::vector<StoredEpisode>& episodes() const { return episodes_; }

 private:
  absl::Status ReplaceEpisodes(const StoredDataset& dataset, const std::vector<int64_t>& ids);
  // Updates `indices_` for the episodes from `first_index` on.
  void IndexEpisodes(int64_t first_index);

  std::optional<DatasetSnapshot> snapshot_;
  std::vector<StoredEpisode> episodes_;
  absl::flat_hash_map<int64_t, int64_t> indices_;  // In `episodes_`, by id.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_EPISODE_INDEX_H_
