// The inner loop of data collection: run the policy, apply the gate, query the expert, and step the
// environment.

#ifndef DAGGERFLEET_WORKER_ROLLOUT_COLLECTOR_H_
#define DAGGERFLEET_WORKER_ROLLOUT_COLLECTOR_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/core/policy/gate.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/v1/service.pb.h"
#include "daggerfleet/worker/rollout/episode.h"
#include "daggerfleet/worker/rollout/recorded_step.h"

namespace daggerfleet {

// Steps several environments with one batched inference, and buffers their rows. Not thread-safe.
class Collector {
 public:
  // Episode k uses the seed `first_seed + k`. `actors` must outlive the collector.
  Collector(std::span<Actor> actors, const v1::Spaces& spaces, int64_t first_seed);

  // Applies to the episodes that start after this call.
  void set_episode_limits(EpisodeLimits limits) { episode_limits_ = limits; }

  // Takes one step in each of the first `count` environments, starting episodes as needed. Without
  // a policy, the expert is in control. After an error, every valid label is still in the buffer.
  // Aborted: an environment or an expert threw. InvalidArgument: a value does not match its space.
  absl::Status StepEnvironments(int64_t count, const v1::Gate& gate,
                                const std::optional<Policy>& policy);
  // Executes `safe_action` as a safety stop in each environment that is in an episode, unless its
  // previous step was one, and in each whose episode was just truncated by a limit. An error in one
  // environment does not skip the others.
  absl::Status StopEnvironments(const Value& safe_action);

  // Returns the buffered rows and episode results, and empties the buffer.
  v1::Batch TakeBatch();
  int64_t buffered_row_count() const { return builder_.rows(); }
  bool is_batch_full() const { return builder_.full(); }

  // Totals since construction.
  int64_t step_count() const { return step_count_; }
  int64_t label_count() const { return label_count_; }

  // Returns a dashboard view of the first environment that is in an episode, if there is one.
  std::optional<v1::View> MakeView() const;
  // Returns an environment that is between episodes, or null if there is none.
  Environment* FindIdleEnvironment() const;

 private:
  // What a view shows of an environment's most recent step.
  struct StepSummary {
    ControlMode control_mode = ControlMode::kPolicy;
    bool failed = false;
    int64_t policy_version = 0;
    float doubt = 0;
  };

  struct ActorState {
    Actor* actor = nullptr;
    std::optional<Episode> episode;
    // Until the next reset: the last episode, if a limit ended it while the robot may be moving.
    std::optional<Episode> truncated_episode;
    int64_t episode_number = 0;
    ExpertGate expert_gate{0};
    StepSummary last_step;
  };

  absl::Status StartEpisode(ActorState& state);
  // Calls the expert method that the gate selects, and returns the label, if any. Afterward,
  // `state.expert_gate` says who controls the step.
  absl::StatusOr<std::optional<Value>> QueryExpert(ActorState& state,
                                                   const Observation& observation,
                                                   const v1::Gate& gate,
                                                   const Decision* decision) const;
  absl::Status StepActor(ActorState& state, Episode& episode, const v1::Gate& gate,
                         const Decision* decision, int64_t policy_version);
  // `episode` is `*state.episode`, which is destroyed if this step ends it.
  absl::Status ExecuteStep(ActorState& state, Episode& episode, const StepInput& input);

  v1::Spaces spaces_;
  std::vector<ActorState> actor_states_;
  int64_t first_seed_;
  EpisodeLimits episode_limits_;
  int64_t episode_count_ = 0;
  int64_t step_count_ = 0;
  int64_t label_count_ = 0;

  BatchBuilder builder_;
  int64_t buffered_label_count_ = 0;
  std::vector<v1::EpisodeResult> buffered_results_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_ROLLOUT_COLLECTOR_H_
