// Validates and merges the outcome, task and tags of episodes.

#ifndef DAGGERFLEET_CORE_DATA_EPISODE_ATTRIBUTES_H_
#define DAGGERFLEET_CORE_DATA_EPISODE_ATTRIBUTES_H_

#include <string_view>

#include "absl/status/status.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// InvalidArgument: `task` exceeds kMaxTaskBytes, or is not UTF-8.
absl::Status ValidateTask(std::string_view task);
// InvalidArgument: `tag` is empty, exceeds kMaxTagBytes, or is not UTF-8.
absl::Status ValidateTag(std::string_view tag);
// Validates the task and the tags, but not the episode's id. InvalidArgument: it names the limit.
absl::Status ValidateEpisodeAttributes(const v1::EpisodeAttributes& attributes);

// Copies `success`, `task` and `tags` if they are set in `update`. Its tags replace the old ones.
void MergeEpisodeAttributes(const v1::EpisodeAttributes& update, v1::EpisodeAttributes& attributes);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_DATA_EPISODE_ATTRIBUTES_H_
