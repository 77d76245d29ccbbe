#include "daggerfleet/worker/cli/report/expert_return.h"

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/worker/rollout/episode.h"
#include "daggerfleet/worker/tasks/registry.h"

namespace daggerfleet::cli {
namespace {

// Returns the expert's mean return on the episodes of `score`, which must have at least one.
absl::StatusOr<double> EvaluateExpert(const Actor& actor, const v1::Score& score,
                                      int64_t max_steps) {
  double total_reward = 0;
  for (int i = 0; i < score.episodes(); ++i) {
    bool is_first_step = true;
    const auto select_action = [&](const Observation& observation) -> absl::StatusOr<Value> {
      // The expert is reset after the environment, whose state it may read.
      if (is_first_step) actor.expert->Reset();
      is_first_step = false;
      return actor.expert->Act(observation);
    };
    ABSL_ASSIGN_OR_RETURN(
        const v1::EpisodeResult episode,
        RunEpisode(*actor.environment, score.first_seed() + i, max_steps, select_action));
    total_reward += episode.total_reward();
  }
  return total_reward / score.episodes();
}

ExpertReturns GetCloningReturns(std::span<const MethodRuns> methods) {
  ExpertReturns returns;
  for (const MethodRuns& method : methods) {
    for (const FinishedRun& finished : method.runs) {
      const v1::Run& run = finished.run;
      if (run.config().method() == v1::Config::BC && run.status().has_training_return()) {
        returns.by_seed[run.config().seed()] = run.status().training_return();
      }
    }
  }
  returns.note = returns.by_seed.empty() ? "The expert's return is unknown: it requires a complete "
                                           "training episode of the method bc."
                                         : "The expert's return is a moving average of the "
                                           "training episodes of bc, which the expert controls.";
  return returns;
}

}  // namespace

absl::StatusOr<ExpertReturns> MeasureExpertReturns(std::span<const MethodRuns> methods) {
  const v1::Run& first_run = methods.front().runs.front().run;
  const absl::StatusOr<Actor> actor = MakeActor(first_run.config().task());
  const bool can_evaluate =
      actor.ok() && first_run.status().evaluation().episodes() > 0 &&
      CheckSameSpaces(first_run.spaces(), actor->environment->spaces(), "the run").ok();
  if (!can_evaluate) return GetCloningReturns(methods);
  ExpertReturns returns{
      .note = "The expert's return is measured on the episodes of the final evaluation."};
  for (const FinishedRun& finished : methods.front().runs) {
    const v1::Score& score = finished.run.status().evaluation();
    if (score.episodes() == 0) continue;
    ABSL_ASSIGN_OR_RETURN(returns.by_seed[finished.run.config().seed()],
                          EvaluateExpert(*actor, score, finished.run.config().max_episode_steps()));
  }
  return returns;
}

}  // namespace daggerfleet::cli
