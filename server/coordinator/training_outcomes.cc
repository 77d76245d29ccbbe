#include "daggerfleet/server/coordinator/training_outcomes.h"

#include <algorithm>
#include <cmath>

namespace daggerfleet {
namespace {

// The weight of the newest episode in the moving average `training_return`.
constexpr double kReturnSmoothing = 0.25;

}  // namespace

void RecordTrainingEpisodes(const v1::Batch& batch, store::RunState& state) {
  v1::RunStatus& status = *state.mutable_status();
  for (const v1::EpisodeResult& result : batch.results()) {
    state.set_max_episode_length(std::max(state.max_episode_length(), result.steps()));
    const double weight = status.has_training_return() ? kReturnSmoothing : 1;
    status.set_training_return(std::lerp(status.training_return(), result.total_reward(), weight));
  }
  for (const v1::EpisodeAttributes& update : batch.episodes()) {
    if (update.has_success()) SetRecentOutcome(update.episode(), update.success(), state);
  }
}

void SetRecentOutcome(int64_t episode_id, std::optional<bool> success, store::RunState& state) {
  auto& outcomes = *state.mutable_recent_outcomes();
  const auto entry = std::ranges::find(outcomes, episode_id, &store::EpisodeOutcome::episode);
  if (success) {
    store::EpisodeOutcome& outcome = entry != outcomes.end() ? *entry : *outcomes.Add();
    outcome.set_episode(episode_id);
    outcome.set_success(*success);
    if (outcomes.size() > kRecentEpisodeCount) outcomes.erase(outcomes.begin());
  } else if (entry != outcomes.end()) {
    outcomes.erase(entry);
  }

  if (outcomes.empty()) {
    state.mutable_status()->clear_training_success_rate();
    return;
  }
  const auto success_count = std::ranges::count_if(outcomes, &store::EpisodeOutcome::success);
  state.mutable_status()->set_training_success_rate(static_cast<double>(success_count) /
                                                    outcomes.size());
}

}  // namespace daggerfleet
