// Executes one step of an episode and records it as a dataset row.

#ifndef DAGGERFLEET_WORKER_ROLLOUT_RECORDED_STEP_H_
#define DAGGERFLEET_WORKER_ROLLOUT_RECORDED_STEP_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "daggerfleet/client/cpp/worker_stream.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/worker/rollout/episode.h"

namespace daggerfleet {

// The run's current limits for training episodes.
inline EpisodeLimits GetEpisodeLimits(const ServerState& state) {
  return {.max_steps = state.max_episode_steps, .stop_on_success = state.stop_on_success};
}

struct StepInput {
  const Value& action;                 // The action to execute.
  const Value* label = nullptr;        // Null if the expert gave none.
  const Decision* decision = nullptr;  // The novice's output. Null if there is no policy.
  bool expert_in_control = false;
  int64_t policy_version = 0;
  int64_t episode_number = 0;
  std::optional<ControlMode> control_mode;  // See Step.
};

struct StepResult {
  Outcome outcome;
  absl::Status environment_status;  // From Episode::Step().
  absl::Status recording_status;    // From BatchBuilder::Add(). After an error no row was added.
};

// Steps `episode`, and adds a row to `builder` unless it is null. If the environment fails, the row
// is still added, with a truncated outcome, so that its label is not lost.
StepResult ExecuteAndRecordStep(Episode& episode, const StepInput& input, BatchBuilder* builder);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_ROLLOUT_RECORDED_STEP_H_
