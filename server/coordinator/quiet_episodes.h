// Decides which episodes count towards `quiet_episodes`.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_QUIET_EPISODES_H_
#define DAGGERFLEET_SERVER_COORDINATOR_QUIET_EPISODES_H_

#include <cstdint>

#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Returns whether the episode had a failure, or has an outcome and did not succeed.
inline bool IsUnsuccessful(const v1::EpisodeResult& result) {
  return result.failed() || (result.has_success() && !result.success());
}

// Returns the number of episodes that end in `batch` and may show that the expert is not needed:
// those that are not unsuccessful, and have no safety stop or step without a policy. Call it for
// each training batch of `stream`, in order. Results have no episode id, so one such step excludes
// every episode that ends in its batch.
int64_t CountQuietEpisodes(const v1::Batch& batch, store::StreamRecord& stream);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_QUIET_EPISODES_H_
