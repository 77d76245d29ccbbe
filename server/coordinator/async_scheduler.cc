#include "daggerfleet/server/coordinator/async_scheduler.h"

#include <algorithm>
#include <utility>

#include "daggerfleet/server/config/presets.h"
#include "daggerfleet/server/coordinator/collection_rules.h"
#include "daggerfleet/server/coordinator/gating.h"

namespace daggerfleet {

namespace {

// Returns how often an otherwise idle learner publishes: often at first, and rarely in a long run.
absl::Duration ComputeIdlePublishInterval(double elapsed_seconds) {
  return absl::Seconds(std::clamp(elapsed_seconds / 50, 0.1, 10.0));
}

}  // namespace

void AsyncScheduler::AdvanceCollection(CommitGroup& group) {
  const v1::Config& config = run_.config();
  if (auto reason = CheckQuietEpisodes(config, run_.state())) {
    run_.ApplyEvent(lifecycle::CollectionEnded{*std::move(reason)}, group.now);
    return;
  }
  evaluations_.MaybeStartSelection(group);
  if (UpdateQueryRateController(config, run_.mutable_state())) ++query_rate_updates_;
  const bool has_blocked_worker =
      credits_.GrantCredits(group, {.budget = ComputeRemainingBudget(config, run_.status()),
                                    .staleness = ComputeStalenessLimit(config, run_.state()),
                                    .round_labels = config.rounds().labels()});
  MaybeStartTraining(group, has_blocked_worker);
}

void AsyncScheduler::RecordBatch(int64_t label_count, int64_t quiet_episode_count) {
  run_.mutable_status().set_round(ComputeCurrentRound(run_.config(), run_.state()));
  run_.mutable_state().set_quiet_episodes(
      label_count > 0 ? 0 : run_.state().quiet_episodes() + quiet_episode_count);
}

void AsyncScheduler::MaybeStartTraining(CommitGroup& group, bool has_blocked_worker) {
  const int64_t label_count = run_.status().labels();
  if (training_.is_training() || label_count == 0) return;
  // An initial policy drives the first round, and must not be replaced by a fit to a few labels.
  if (run_.state().has_initial_policy() && run_.status().round() == 0) return;

  const int64_t untrained_labels = label_count - run_.state().trained_labels();
  const int64_t round_labels = run_.config().rounds().labels();
  if (untrained_labels >= round_labels || (has_blocked_worker && untrained_labels > 0)) {
    training_.StartTraining(group, /*sample_count=*/0, /*is_final_fit=*/false);
    return;
  }

  // The learner is idle, so it trains further, up to `learner.max_samples_per_label`.
  if (group.now - training_.last_publish_time() <
      ComputeIdlePublishInterval(run_.elapsed_seconds())) {
    return;
  }
  const v1::Config::Learner& learner = run_.config().learner();
  const int64_t remaining_samples =
      static_cast<int64_t>(learner.max_samples_per_label() * static_cast<double>(label_count)) -
      run_.state().trained_samples();
  // One request is no larger than the training for one round, so the next round is not delayed
  // long.
  const auto round_samples =
      static_cast<int64_t>(learner.samples_per_label() * static_cast<double>(round_labels));
  if (untrained_labels > 0 || training_.has_label_changes() ||
      (remaining_samples > 0 && !HasClosedFormSolution(run_.config().model()))) {
    training_.StartTraining(group, std::min(remaining_samples, round_samples),
                            /*is_final_fit=*/false);
  }
}

}  // namespace daggerfleet
