// Selects episodes by a v1.EpisodeFilter, for training, lists and exports.

#ifndef DAGGERFLEET_SERVER_DATASET_EPISODE_FILTER_H_
#define DAGGERFLEET_SERVER_DATASET_EPISODE_FILTER_H_

#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "daggerfleet/server/store/stored_episode.h"
#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

// InvalidArgument: a field exceeds the limit of the values that it is compared with. The message
// starts with the field's name.
absl::Status ValidateEpisodeFilter(const v1::EpisodeFilter& filter);

// Returns whether no field is set, so that every episode matches.
inline bool IsEmptyFilter(const v1::EpisodeFilter& filter) { return filter.ByteSizeLong() == 0; }

// The NotFound error for an id that names no episode with a visible row.
absl::Status MakeUnknownEpisodeError(int64_t episode_id);

// Immutable.
class EpisodeMatcher {
 public:
  explicit EpisodeMatcher(v1::EpisodeFilter filter);

  // Does not use `episode.spans`.
  bool Matches(const StoredEpisode& episode) const;

 private:
  v1::EpisodeFilter filter_;
  absl::flat_hash_set<int64_t> ids_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_EPISODE_FILTER_H_
