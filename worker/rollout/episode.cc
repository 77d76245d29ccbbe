#include "daggerfleet/worker/rollout/episode.h"

#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/episode_attributes.h"
#include "daggerfleet/core/data/view.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {
namespace {

template <typename Body>
auto CatchEnvironmentExceptions(Body body) {
  return CatchExceptions(absl::StatusCode::kAborted, "the environment threw an exception", body);
}

}  // namespace

absl::StatusOr<Episode> Episode::Start(Environment& environment, int64_t seed,
                                       EpisodeLimits limits) {
  return CatchEnvironmentExceptions([&]() -> absl::StatusOr<Episode> {
    Episode episode(environment, limits);
    episode.observation_ = environment.Reset(seed);
    episode.result_.set_seed(seed);
    episode.result_.set_task(environment.GetTask());
    if (!episode.result_.task().empty()) episode.attributes_.set_task(episode.result_.task());
    for (const std::string& tag : environment.GetTags()) {
      episode.attributes_.mutable_tags()->add_names(tag);
    }
    ABSL_RETURN_IF_ERROR(ValidateEpisodeAttributes(episode.attributes_));
    return episode;
  });
}

absl::StatusOr<Transition> Episode::Step(const Value& action) {
  return CatchEnvironmentExceptions([&]() -> absl::StatusOr<Transition> {
    Transition transition = environment_->Step(action);
    Outcome& outcome = transition.outcome;
    has_ended_ = outcome.ended();
    if (std::isnan(outcome.reward) || std::abs(outcome.reward) >= kMaxMagnitude) {
      return InvalidArgument("reward: expected a finite number, got %g", outcome.reward);
    }
    result_.set_total_reward(result_.total_reward() + outcome.reward);
    if (outcome.failed && !result_.failed()) {
      result_.set_failed(true);
      result_.set_first_failure(result_.steps());
    }
    result_.set_steps(result_.steps() + 1);
    if (outcome.success) result_.set_success(result_.success() || *outcome.success);
    const bool is_at_limit =
        result_.steps() == limits_.max_steps || (limits_.stop_on_success && result_.success());
    if (is_at_limit && !outcome.terminated) outcome.truncated = true;
    if (outcome.ended()) RecordMetrics();
    previous_action_ = action;
    transition.observation.swap(observation_);
    return transition;
  });
}

void Episode::RecordMetrics() {
  for (const auto& [name, value] : environment_->Metrics()) {
    (*result_.mutable_metrics())[name] = value;
  }
  for (const std::string& name : environment_->GetStepAveragedMetrics()) {
    if (!result_.metrics().contains(name)) continue;
    (*result_.mutable_metric_weights())[name] = static_cast<double>(result_.steps());
  }
}

absl::StatusOr<v1::View> Episode::MakeView(const v1::Spaces& spaces, bool include_image) const {
  ABSL_RETURN_IF_ERROR(CheckObservation(spaces, observation_));
  return CatchEnvironmentExceptions([&]() -> absl::StatusOr<v1::View> {
    v1::View view;
    const Image image = include_image ? environment_->Render() : Image();
    if (!image.pixels.empty()) {
      AddImageToView({.height = image.height, .width = image.width, .depth = 3},
                     AsBytes<Color>(image.pixels), view);
    }
    AddStepToView(spaces, observation_, previous_action_, include_image, view);
    return view;
  });
}

absl::StatusOr<v1::EpisodeResult> RunEpisode(Environment& environment, int64_t seed,
                                             int64_t max_steps, ActionSelector select_action) {
  ABSL_ASSIGN_OR_RETURN(Episode episode,
                        Episode::Start(environment, seed, {.max_steps = max_steps}));
  while (true) {
    ABSL_ASSIGN_OR_RETURN(const Value action, select_action(episode.observation()));
    ABSL_ASSIGN_OR_RETURN(const Transition transition, episode.Step(action));
    if (transition.outcome.ended()) return episode.result();
  }
}

}  // namespace daggerfleet
