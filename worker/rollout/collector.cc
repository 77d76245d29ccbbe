#include "daggerfleet/worker/rollout/collector.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/view.h"
#include "daggerfleet/core/util/errors.h"

namespace daggerfleet {
namespace {

template <typename Body>
auto CatchExpertExceptions(Body body) {
  return CatchExceptions(absl::StatusCode::kAborted, "the expert threw an exception", body);
}

}  // namespace

Collector::Collector(std::span<Actor> actors, const v1::Spaces& spaces, int64_t first_seed)
    : spaces_(spaces), first_seed_(first_seed), builder_(spaces) {
  for (Actor& actor : actors) actor_states_.emplace_back().actor = &actor;
}

absl::Status Collector::StepEnvironments(int64_t count, const v1::Gate& gate,
                                         const std::optional<Policy>& policy) {
  const std::span<ActorState> states = std::span(actor_states_).first(count);
  std::vector<const Observation*> observations;
  std::vector<const Value*> previous_actions;
  for (ActorState& state : states) {
    if (!state.episode) {
      ABSL_RETURN_IF_ERROR(StartEpisode(state));
    }
    observations.push_back(&state.episode.value().observation());
    previous_actions.push_back(state.episode.value().previous_action());
    if (policy) continue;  // Policy::Act() validates the observations.
    ABSL_RETURN_IF_ERROR(CheckObservation(spaces_, *observations.back()));
  }
  std::vector<Decision> decisions;
  if (policy) {
    ABSL_ASSIGN_OR_RETURN(decisions, policy->Act(observations, previous_actions));
  }
  const int64_t policy_version = policy ? policy->version() : 0;
  for (size_t i = 0; i < states.size(); ++i) {
    ABSL_RETURN_IF_ERROR(StepActor(states[i], states[i].episode.value(), gate,
                                   policy ? &decisions[i] : nullptr, policy_version));
  }
  return absl::OkStatus();
}

absl::Status Collector::StopEnvironments(const Value& safe_action) {
  absl::Status status;
  for (ActorState& state : actor_states_) {
    // This step is not recorded, because the episode's last row already is.
    if (std::optional<Episode> truncated = std::exchange(state.truncated_episode, std::nullopt)) {
      status.Update(truncated->Step(safe_action).status());
    }
    if (!state.episode || state.last_step.control_mode == ControlMode::kSafetyStop) continue;
    Episode& episode = *state.episode;
    status.Update(CatchExpertExceptions([&] {
      state.actor->expert->Observe(episode.observation());
      return absl::OkStatus();
    }));
    status.Update(ExecuteStep(state, episode,
                              {.action = safe_action,
                               .episode_number = state.episode_number,
                               .control_mode = ControlMode::kSafetyStop}));
  }
  return status;
}

v1::Batch Collector::TakeBatch() {
  v1::Batch batch = builder_.Take();
  batch.set_expert_calls(std::exchange(buffered_label_count_, 0));
  for (v1::EpisodeResult& result : std::exchange(buffered_results_, {})) {
    *batch.add_results() = std::move(result);
  }
  return batch;
}

std::optional<v1::View> Collector::MakeView() const {
  for (const ActorState& state : actor_states_) {
    if (!state.episode) continue;
    // Ignore rendering errors: watching a worker must not end its rollout.
    v1::View view = state.episode->MakeView(spaces_, /*include_image=*/true).value_or(v1::View());
    view.set_driver(ToDriver(state.last_step.control_mode));
    view.set_version(state.last_step.policy_version);
    view.set_doubt(state.last_step.doubt);
    view.set_failed(state.last_step.failed);
    return view;
  }
  return std::nullopt;
}

Environment* Collector::FindIdleEnvironment() const {
  for (const ActorState& state : actor_states_) {
    if (!state.episode) return state.actor->environment.get();
  }
  return nullptr;
}

absl::Status Collector::StartEpisode(ActorState& state) {
  state.truncated_episode.reset();
  state.episode_number = episode_count_++;
  const int64_t seed = first_seed_ + state.episode_number;
  state.expert_gate = ExpertGate(seed);
  ABSL_ASSIGN_OR_RETURN(state.episode,
                        Episode::Start(*state.actor->environment, seed, episode_limits_));
  return CatchExpertExceptions([&] {
    state.actor->expert->Reset();
    return absl::OkStatus();
  });
}

absl::StatusOr<std::optional<Value>> Collector::QueryExpert(ActorState& state,
                                                            const Observation& observation,
                                                            const v1::Gate& gate,
                                                            const Decision* decision) const {
  Expert& expert = *state.actor->expert;
  ExpertGate& expert_gate = state.expert_gate;
  const bool was_in_control = expert_gate.expert_in_control();
  const bool should_query = expert_gate.ShouldQueryExpert(gate, decision);
  // With a discrepancy threshold, the label itself decides whether the expert keeps control.
  const bool may_keep_control = should_query && was_in_control && gate.has_take_discrepancy();
  std::optional<Value> label;
  ABSL_RETURN_IF_ERROR(CatchExpertExceptions([&] {
    if (expert_gate.expert_in_control() || may_keep_control) {
      label = expert.Act(observation);
    } else if (gate.supervised()) {
      label = expert.Supervise(observation, decision->action);
    } else if (should_query) {
      label = expert.Advise(observation);
    } else {
      expert.Observe(observation);
    }
    return absl::OkStatus();
  }));
  if (!label) return label;
  ABSL_RETURN_IF_ERROR(CheckValue("label", spaces_.action(), *label));
  if (decision != nullptr) {
    expert_gate.UpdateControl(gate, spaces_.action(), *label, decision->action);
  }
  return label;
}

absl::Status Collector::StepActor(ActorState& state, Episode& episode, const v1::Gate& gate,
                                  const Decision* decision, int64_t policy_version) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Value> label,
                        QueryExpert(state, episode.observation(), gate, decision));
  const bool expert_in_control = state.expert_gate.expert_in_control();
  const StepInput input{
      .action = expert_in_control ? *label : decision->action,
      .label = label ? &*label : nullptr,
      .decision = decision,
      .expert_in_control = expert_in_control,
      .policy_version = policy_version,
      .episode_number = state.episode_number,
      .control_mode = expert_in_control ? ControlMode::kExpert : ControlMode::kPolicy};
  return ExecuteStep(state, episode, input);
}

absl::Status Collector::ExecuteStep(ActorState& state, Episode& episode, const StepInput& input) {
  const StepResult result = ExecuteAndRecordStep(episode, input, &builder_);
  if (!result.recording_status.ok() && episode.has_ended()) state.episode.reset();
  ABSL_RETURN_IF_ERROR(result.recording_status);
  state.last_step = {.control_mode = input.control_mode.value_or(ControlMode::kPolicy),
                     .failed = result.outcome.failed,
                     .policy_version = input.policy_version,
                     .doubt = input.decision != nullptr ? input.decision->doubt : 0};
  ++step_count_;
  if (input.label != nullptr) {
    ++label_count_;
    ++buffered_label_count_;
  }
  if (result.outcome.ended()) {
    if (result.environment_status.ok()) buffered_results_.push_back(episode.result());
    if (!episode.has_ended()) state.truncated_episode = std::move(episode);
    state.episode.reset();
  }
  return result.environment_status;
}

}  // namespace daggerfleet
