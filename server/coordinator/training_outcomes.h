// Maintains `training_return` and `training_success_rate` in a run's status.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_TRAINING_OUTCOMES_H_
#define DAGGERFLEET_SERVER_COORDINATOR_TRAINING_OUTCOMES_H_

#include <cstdint>
#include <optional>

#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// The number of episodes that `training_success_rate` covers. Older ones also have no measurable
// effect on `training_return`.
inline constexpr int kRecentEpisodeCount = 50;

// Records the batch's `results`, and the outcomes in its `episodes`, whose ids must be qualified.
void RecordTrainingEpisodes(const v1::Batch& batch, store::RunState& state);

// Sets or removes the outcome of an episode. One that is not among the recent episodes is added as
// the newest.
void SetRecentOutcome(int64_t episode_id, std::optional<bool> success, store::RunState& state);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_TRAINING_OUTCOMES_H_
