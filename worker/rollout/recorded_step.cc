#include "daggerfleet/worker/rollout/recorded_step.h"

#include "absl/time/clock.h"

namespace daggerfleet {

StepResult ExecuteAndRecordStep(Episode& episode, const StepInput& input, BatchBuilder* builder) {
  Step row{.action = &input.action,
           .label = input.label,
           .proposal = input.decision != nullptr ? &input.decision->action : nullptr,
           .expert_in_control = input.expert_in_control,
           .doubt = input.decision != nullptr ? input.decision->doubt : 0,
           .version = input.policy_version,
           .episode = input.episode_number,
           .step = static_cast<int32_t>(episode.result().steps()),
           .time = absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()),
           .control_mode = input.control_mode};
  const absl::StatusOr<Transition> transition = episode.Step(input.action);
  row.observation = transition.ok() ? &transition->observation : &episode.observation();
  row.outcome = transition.ok() ? transition->outcome : Outcome{.truncated = true};
  StepResult result{.outcome = row.outcome, .environment_status = transition.status()};
  if (builder == nullptr) return result;
  result.recording_status = builder->Add(row);
  if (result.recording_status.ok() && row.step == 0 && episode.attributes().ByteSizeLong() > 0) {
    v1::EpisodeAttributes attributes = episode.attributes();
    attributes.set_episode(row.episode);
    result.recording_status = builder->UpdateEpisode(attributes);
  }
  return result;
}

}  // namespace daggerfleet
