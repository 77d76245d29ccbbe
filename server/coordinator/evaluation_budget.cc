#include "daggerfleet/server/coordinator/evaluation_budget.h"

#include <algorithm>

#include "daggerfleet/server/config/config_queries.h"

namespace daggerfleet {

namespace {

constexpr int kDefaultSelectionEpisodes = 5;
constexpr int64_t kMinReportEpisodes = 3;
constexpr int64_t kMaxReportEpisodes = 20;
constexpr int64_t kMinStepLimit = 5000;
constexpr int kMaxFirstSelectionEpisodes = 40;

// 50 episodes give a 95% interval of about 0.1 on each side of a success rate.
constexpr int kSuccessReportEpisodes = 50;
constexpr int kSuccessEpisodesPerTask = 20;
constexpr int kReturnEpisodesPerTask = 4;
constexpr int kMaxMultitaskReportEpisodes = 400;

// One test of `target_success` takes tens of episodes, often more steps than all of training, but
// no expert calls. Its budget is this many evaluation steps for each training step. Comparisons may
// be extended within half of it.
constexpr int64_t kSuccessStepMultiplier = 10;

int GetReportEpisodesPerTask(const store::RunState& state) {
  return state.reports_success() ? kSuccessEpisodesPerTask : kReturnEpisodesPerTask;
}

// Returns the number of evaluation steps within which a run may extend a comparison.
int64_t ComputeSelectionBudget(const v1::Config& config, int64_t training_steps) {
  if (config.has_target_success()) return kSuccessStepMultiplier * training_steps / 2;
  return config.has_target_return() ? training_steps : training_steps / 2;
}

int64_t EstimateSelectionSteps(const store::RunState& state) {
  return kDefaultSelectionEpisodes * state.max_episode_length();
}

}  // namespace

int64_t ComputeStepLimit(const v1::Config& config, const store::RunState& state) {
  if (config.has_max_episode_steps()) return config.max_episode_steps();
  const int64_t length = state.max_episode_length();
  return std::max(length == 0 ? state.status().steps() : 4 * length, kMinStepLimit);
}

int ComputeReportEpisodes(const v1::Config& config, const store::RunState& state, int task_count) {
  if (config.evaluation().has_episodes()) return config.evaluation().episodes();
  const int64_t length =
      state.max_episode_length() > 0 ? state.max_episode_length() : ComputeStepLimit(config, state);
  const int episode_count =
      state.reports_success()
          ? kSuccessReportEpisodes
          : static_cast<int>(std::clamp(state.status().steps() / 2 / length, kMinReportEpisodes,
                                        kMaxReportEpisodes));
  if (task_count <= 1) return episode_count;
  return std::clamp(task_count * GetReportEpisodesPerTask(state), episode_count,
                    kMaxMultitaskReportEpisodes);
}

int CountMissingReportEpisodes(const v1::Config& config, const store::RunState& state,
                               int episode_count,
                               const std::map<std::string, int>& counts_by_task) {
  if (config.evaluation().has_episodes()) return 0;
  const auto task_count = static_cast<int>(counts_by_task.size());
  int missing_count = ComputeReportEpisodes(config, state, task_count) - episode_count;
  // An environment may choose its tasks at random, or some more often than others.
  for (const auto& [task, count] : counts_by_task) {
    missing_count =
        std::max(missing_count, task_count * (GetReportEpisodesPerTask(state) / 2 - count));
  }
  return std::max(std::min(missing_count, kMaxMultitaskReportEpisodes - episode_count), 0);
}

int GetSelectionEpisodes(const v1::Config& config, int task_count) {
  const v1::Config::Evaluation& settings = config.evaluation();
  if (settings.has_version_episodes()) return settings.version_episodes();
  if (settings.has_episodes() && settings.episodes() == 0) return 0;
  // A multiple of the number of tasks gives each the same weight.
  const int divisor = std::clamp(task_count, 1, kMaxFirstSelectionEpisodes);
  return (kDefaultSelectionEpisodes + divisor - 1) / divisor * divisor;
}

bool CanAffordComparison(const v1::Config& config, const store::RunState& state) {
  if (config.evaluation().has_version_episodes()) return true;
  if (state.max_episode_length() == 0 || GetSelectionEpisodes(config) == 0) return false;
  // Only an evaluation can detect a target and end the run early, so it may exceed the
  // budget by one comparison.
  if (HasTarget(config)) {
    const int64_t multiplier = config.has_target_success() ? kSuccessStepMultiplier : 1;
    return state.status().evaluation_steps() <= multiplier * state.status().steps();
  }
  return CanAffordSelectionSteps(config, state, EstimateSelectionSteps(state));
}

bool CanAffordSelectionSteps(const v1::Config& config, const store::RunState& state,
                             int64_t step_count) {
  const v1::RunStatus& status = state.status();
  const int64_t budget = ComputeSelectionBudget(config, status.steps());
  const int64_t reserved_steps = status.phase() == v1::RunStatus::COLLECTING
                                     ? std::max(EstimateSelectionSteps(state), budget / 3)
                                     : 0;
  return status.evaluation_steps() + step_count + reserved_steps <= budget;
}

}  // namespace daggerfleet
