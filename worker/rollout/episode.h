// Runs one episode of one environment.

#ifndef DAGGERFLEET_WORKER_ROLLOUT_EPISODE_H_
#define DAGGERFLEET_WORKER_ROLLOUT_EPISODE_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/v1/console.pb.h"
#include "daggerfleet/worker/actor.h"

namespace daggerfleet {

// When an episode is truncated although its environment would continue.
struct EpisodeLimits {
  int64_t max_steps = 0;  // 0 for no limit.
  bool stop_on_success = false;
};

// Tracks an episode's current observation and accumulates its result. Not thread-safe. Every method
// that calls the environment returns Aborted if it throws.
class Episode {
 public:
  // Resets `environment`, which must outlive the episode.
  // InvalidArgument: its task or tags exceed a limit.
  static absl::StatusOr<Episode> Start(Environment& environment, int64_t seed,
                                       EpisodeLimits limits = {});

  // Executes `action`. Returns its outcome with the observation from *before* the step, which is
  // the pair that a dataset row stores. After an error, observation() is unchanged.
  // InvalidArgument: the reward is NaN, or its magnitude is at least kMaxMagnitude.
  absl::StatusOr<Transition> Step(const Value& action);

  // Returns the current observation and the previous action as a dashboard view. With
  // `include_image`, also renders the environment.
  // InvalidArgument: the observation does not match `spaces`.
  absl::StatusOr<v1::View> MakeView(const v1::Spaces& spaces, bool include_image) const;

  const Observation& observation() const { return observation_; }
  // Null before the first step.
  const Value* previous_action() const { return result_.steps() > 0 ? &previous_action_ : nullptr; }
  // Whether the environment has reported termination or truncation, even in a Step() that failed.
  // An episode that only reached its limits can still execute a safe action.
  bool has_ended() const { return has_ended_; }
  const v1::EpisodeResult& result() const { return result_; }
  // The task and the tags, if it has any.
  const v1::EpisodeAttributes& attributes() const { return attributes_; }

 private:
  Episode(Environment& environment, EpisodeLimits limits)
      : environment_(&environment), limits_(limits) {}

  void RecordMetrics();

  Environment* environment_;
  EpisodeLimits limits_;
  v1::EpisodeAttributes attributes_;
  Observation observation_;
  Value previous_action_;
  bool has_ended_ = false;
  v1::EpisodeResult result_;
};

using ActionSelector = absl::FunctionRef<absl::StatusOr<Value>(const Observation&)>;

// Runs an episode until it ends or has `max_steps` steps, unless that is 0. An error from
// `select_action` aborts the episode and is returned.
absl::StatusOr<v1::EpisodeResult> RunEpisode(Environment& environment, int64_t seed,
                                             int64_t max_steps, ActionSelector select_action);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_ROLLOUT_EPISODE_H_
