#include "daggerfleet/server/coordinator/evaluation_scheduler.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "daggerfleet/core/policy/score.h"
#include "daggerfleet/server/coordinator/assignments.h"
#include "daggerfleet/server/coordinator/episode_reports.h"
#include "daggerfleet/server/coordinator/episode_seeds.h"
#include "daggerfleet/server/coordinator/evaluation_budget.h"
#include "daggerfleet/server/coordinator/evaluation_tasks.h"
#include "daggerfleet/server/registry/calibration.h"
#include "daggerfleet/server/registry/ranking.h"

namespace daggerfleet {

namespace {

// A difference that is still not significant after this many episodes is too small to matter.
constexpr int kMaxComparisonEpisodes = 80;
// How long evaluation waits for an evaluator to reconnect.
constexpr absl::Duration kEvaluatorTimeout = absl::Seconds(5);

// Returns the results on the first `episode_count` selection seeds, or as many as `record` has.
std::vector<v1::EpisodeResult> GetSelectionResults(const store::VersionRecord& record,
                                                   int episode_count) {
  return {std::from_range, record.selection_results() | std::views::take(episode_count)};
}

// Returns about how many steps the version needs to have results on `episode_count` seeds.
int64_t EstimateMissingSteps(const store::VersionRecord& record, int episode_count) {
  const int missing_count = std::max(episode_count - record.selection_results_size(), 0);
  return static_cast<int64_t>(missing_count * record.version().selection().mean_steps());
}

}  // namespace

void EvaluationScheduler::PollEvaluation(CommitGroup& group) {
  TrackEvaluators(group.now);
  store::RunState& state = run_.mutable_state();
  if (HasPendingAssignments(state, v1::Batch::EVALUATION)) {
    if (!HasEvaluators(group.now)) CancelEvaluation(state);
  } else if (state.has_evaluation()) {
    const store::Evaluation evaluation = std::move(*state.mutable_evaluation());
    state.clear_evaluation();
    ApplyResults(group, evaluation);
  }
  if (auto reason = CheckSuccessIsReported(run_.config(), state);
      reason && lifecycle::IsActive(run_.phase())) {
    state.clear_episodes_without_outcome();  // A retry must get new evidence.
    run_.ApplyEvent(lifecycle::TrainingFailed{*std::move(reason)}, group.now);
  }
  const int previous_count = std::exchange(evaluator_count_, sessions_.evaluator_count());
  if (evaluator_count_ > previous_count && run_.phase() == v1::RunStatus::FINISHED &&
      (state.has_stale_report() || state.has_stale_calibration())) {
    run_.ApplyEvent(lifecycle::SettingsChanged{.requires_evaluation = true}, group.now);
  }
  if (!CanSelectByReturn(group.now) && run_.status().labels() > state.labels_at_last_evaluator()) {
    run_.GetRegistry(group).SelectLatestByLoss();
  }
}

bool EvaluationScheduler::MaybeStartSelection(CommitGroup& group) {
  if (run_.state().has_evaluation() || !HasUnevaluatedVersion() ||
      sessions_.evaluator_count() == 0 || !CanAffordComparison(run_.config(), run_.state())) {
    return false;
  }
  StartComparison(group);
  return true;
}

void EvaluationScheduler::AdvanceFinalEvaluations(CommitGroup& group) {
  if (run_.state().has_evaluation()) return;
  if (HasEvaluators(group.now)) {
    const v1::Config& config = run_.config();
    const int64_t best = run_.status().best();
    const int report_episodes = ComputeReportEpisodes(config, run_.state(), CountTasks());
    const int calibration_episodes = config.calibration().episodes();
    // Only a comparison of returns can replace an incumbent.
    const bool needs_comparison = run_.GetRegistry(group).GetIncumbentVersion() != 0 ||
                                  config.evaluation().has_version_episodes();
    if (needs_comparison && CanSelectByReturn(group.now) && HasUnevaluatedVersion()) {
      StartComparison(group);
    } else if (report_episodes > 0 &&
               (!run_.status().has_evaluation() || run_.state().has_stale_report())) {
      StartEvaluation(best, store::Evaluation::REPORT, report_episodes);
    } else if (calibration_episodes > 0 && (!run_.status().thresholds().has_calibration() ||
                                            run_.state().has_stale_calibration())) {
      StartEvaluation(best, store::Evaluation::CALIBRATION, calibration_episodes);
    }
    if (run_.state().has_evaluation()) return;
  }
  run_.ApplyEvent(lifecycle::EvaluationsCompleted{}, group.now);
}

void EvaluationScheduler::InvalidateVersions(CommitGroup& group) {
  run_.GetRegistry(group).OutdateVersions();
  store::RunState& state = run_.mutable_state();
  state.set_last_evaluated_version(run_.status().versions());
  state.set_labels_at_last_evaluator(0);
  CancelEvaluation(state);
}

void EvaluationScheduler::HandleSettingChanges(CommitGroup& group, const SettingChanges& changes) {
  store::RunState& state = run_.mutable_state();
  Registry registry = run_.GetRegistry(group);
  last_evaluator_time_ = group.now;  // Workers may be starting because of the update.
  if (changes.weights) InvalidateVersions(group);
  if (run_.status().has_evaluation()) registry.DefendBestVersion();
  if (changes.target || changes.episodes) registry.ClearReachedTarget();
  if (changes.target) state.clear_episodes_without_outcome();  // New workers may report success.
  if (changes.episodes) registry.ClearSelectionResults();
  const bool has_stale_report = changes.weights || changes.episodes || changes.report;
  const bool has_stale_calibration = changes.weights || changes.episodes || changes.calibration;
  if (!has_stale_report && !has_stale_calibration) return;

  const v1::Config& config = run_.config();
  state.set_has_stale_report((state.has_stale_report() || has_stale_report) &&
                             ComputeReportEpisodes(config, state, CountTasks()) > 0);
  state.set_has_stale_calibration((state.has_stale_calibration() || has_stale_calibration) &&
                                  config.calibration().episodes() > 0);
  if (changes.episodes || state.has_comparison()) {
    state.set_last_evaluated_version(
        std::max(run_.status().versions() - 1, state.last_outdated_version()));
  }
  CancelEvaluation(state);
}

void EvaluationScheduler::TrackEvaluators(absl::Time now) {
  const int64_t version = run_.state().evaluation().version();
  const bool has_evaluator = sessions_.evaluator_count() > 0 &&
                             std::ranges::any_of(sessions_, [&](const Session& session) {
                               return session.hello.evaluates() && session.CanLoadVersion(version);
                             });
  if (has_evaluator) last_evaluator_time_ = now;
  // An evaluator's last batches can be in the same group as its disconnect.
  const bool had_evaluator = std::exchange(has_evaluator_, has_evaluator);
  if ((has_evaluator || had_evaluator) && GetSelectionEpisodes(run_.config()) > 0) {
    run_.mutable_state().set_labels_at_last_evaluator(run_.status().labels());
  }
}

void EvaluationScheduler::StartComparison(CommitGroup& group) {
  store::RunState& state = run_.mutable_state();
  state.set_last_evaluated_version(run_.status().versions());
  state.mutable_comparison()->set_version(run_.status().versions());
  state.mutable_comparison()->set_episode_count(GetSelectionEpisodes(run_.config(), CountTasks()));
  AdvanceComparison(group);
}

void EvaluationScheduler::AdvanceComparison(CommitGroup& group) {
  store::RunState& state = run_.mutable_state();
  store::Comparison& comparison = *state.mutable_comparison();
  Registry registry = run_.GetRegistry(group);
  const int64_t candidate_version = comparison.version();
  const int64_t incumbent_version = registry.GetIncumbentVersion();
  const store::VersionRecord candidate = registry.GetVersionRecord(candidate_version);
  if (MaybeStartMissingEpisodes(candidate)) return;

  int64_t winner = candidate_version;
  if (incumbent_version != 0 && incumbent_version != candidate_version) {
    const store::VersionRecord incumbent = registry.GetVersionRecord(incumbent_version);
    if (MaybeStartMissingEpisodes(incumbent)) return;
    const int episode_count = comparison.episode_count();
    const Ranking ranking = CompareEpisodes(GetSelectionResults(candidate, episode_count),
                                            GetSelectionResults(incumbent, episode_count));
    if (!ranking.is_significant && CanExtendComparison(candidate, incumbent, 2 * episode_count)) {
      comparison.set_episode_count(2 * episode_count);
      MaybeStartMissingEpisodes(candidate);
      return;
    }
    // Only a significant difference in the target's own metric outweighs a confirmed target.
    const bool outweighs_target = ranking.is_significant && (ranking.is_decided_by_success ||
                                                             !run_.config().has_target_success());
    if (!ranking.candidate_wins || (incumbent.reaches_target() && !outweighs_target)) {
      winner = incumbent_version;
    }
  }
  registry.SetIncumbentVersion(winner);
  state.clear_comparison();
}

bool EvaluationScheduler::MaybeStartMissingEpisodes(const store::VersionRecord& record) {
  const int result_count = record.selection_results_size();
  const int missing_count = run_.state().comparison().episode_count() - result_count;
  if (missing_count <= 0) return false;
  StartEvaluation(record.version().number(), store::Evaluation::SELECTION, missing_count,
                  result_count);
  return true;
}

bool EvaluationScheduler::CanExtendComparison(const store::VersionRecord& candidate,
                                              const store::VersionRecord& incumbent,
                                              int episode_count) const {
  // Once collection has ended, the rest of the budget is for the final version.
  const bool is_superseded = run_.phase() != v1::RunStatus::COLLECTING &&
                             (!run_.state().consolidated() || HasUnevaluatedVersion());
  return !is_superseded && !run_.config().evaluation().has_version_episodes() &&
         episode_count <= kMaxComparisonEpisodes &&
         CanAffordSelectionSteps(run_.config(), run_.state(),
                                 EstimateMissingSteps(candidate, episode_count) +
                                     EstimateMissingSteps(incumbent, episode_count));
}

bool EvaluationScheduler::ShouldTestTarget(const Registry& registry,
                                           const store::VersionRecord& record) const {
  if (run_.phase() != v1::RunStatus::COLLECTING ||
      record.version().number() != run_.state().comparison().version()) {
    return false;
  }
  const int episode_count = record.selection_results_size();
  const store::VersionRecord incumbent = registry.GetVersionRecord(registry.GetIncumbentVersion());
  return MayReachTargets(run_.config(), GetSelectionResults(record, episode_count),
                         GetSelectionResults(incumbent, episode_count));
}

void EvaluationScheduler::AdvanceTargetTest(CommitGroup& group) {
  store::RunState& state = run_.mutable_state();
  const int64_t version = state.comparison().version();
  const TargetDecision decision = TestTargets(
      run_.config(), state.comparison(),
      state.confirmation_episode_count() - state.comparison().confirmation_returns_size());
  if (decision.is_confirmed) {
    run_.GetRegistry(group).RecordReachedTarget(version);
    state.clear_comparison();
    run_.ApplyEvent(lifecycle::CollectionEnded{absl::StrFormat(
                        "version %d reached the target %s", version,
                        decision.is_about_success ? "success rate" : "return")},
                    group.now);
  } else if (decision.missing_episode_count > 0 && run_.phase() == v1::RunStatus::COLLECTING) {
    StartEvaluation(version, store::Evaluation::CONFIRMATION, decision.missing_episode_count,
                    state.confirmation_episode_count());
  } else {
    AdvanceComparison(group);
  }
}

void EvaluationScheduler::StartEvaluation(int64_t version, store::Evaluation::Kind kind,
                                          int episode_count, int64_t seed_offset) {
  store::RunState& state = run_.mutable_state();
  state.mutable_evaluation()->set_version(version);
  state.mutable_evaluation()->set_kind(kind);
  int64_t seed = ComputeEvaluationSeed(run_.config().seed(), kind) + seed_offset;
  for (const EvaluationShard& shard : PlanEvaluationShards(sessions_, episode_count, seed_offset)) {
    v1::Assignment& assignment = AddAssignment(state, v1::Batch::EVALUATION, version);
    assignment.set_first_seed(seed);
    if (shard.task) state.mutable_pending_assignments()->rbegin()->set_task(*shard.task);
    assignment.set_episodes(shard.episode_count);
    assignment.set_steps(ComputeStepLimit(run_.config(), state));
    assignment.set_doubts(kind == store::Evaluation::CALIBRATION);
    seed += assignment.episodes();
  }
}

void EvaluationScheduler::ApplyResults(CommitGroup& group, const store::Evaluation& evaluation) {
  store::RunState& state = run_.mutable_state();
  const int64_t version = evaluation.version();
  // Shards complete in any order.
  std::vector<v1::EpisodeResult> results(evaluation.results().begin(), evaluation.results().end());
  std::ranges::sort(results, {}, &v1::EpisodeResult::seed);
  FillMissingOutcomes(state.reports_success(), results);
  Registry registry = run_.GetRegistry(group);
  switch (evaluation.kind()) {
    case store::Evaluation::CALIBRATION:
      registry.SetCalibration(version, ComputeCalibration(run_.config().calibration(),
                                                          evaluation.calibration_scores()));
      policy_files_.Invalidate();
      state.clear_has_stale_calibration();
      return;
    case store::Evaluation::REPORT:
      if (version == run_.status().best()) AdvanceReport(version, std::move(results));
      return;
    case store::Evaluation::CONFIRMATION:
      for (const v1::EpisodeResult& result : results) {
        state.mutable_comparison()->add_confirmation_returns(result.total_reward());
      }
      state.mutable_comparison()->set_confirmation_successes(
          state.comparison().confirmation_successes() +
          static_cast<int32_t>(std::ranges::count_if(results, &v1::EpisodeResult::success)));
      state.set_confirmation_episode_count(state.confirmation_episode_count() +
                                           std::ssize(results));
      AdvanceTargetTest(group);
      return;
    default:
      // An earlier release started selection evaluations without a comparison.
      if (!state.has_comparison()) {
        state.mutable_comparison()->set_version(version);
        state.mutable_comparison()->set_episode_count(static_cast<int32_t>(results.size()));
      }
      // Each candidate is tested at most once, after its first selection episodes.
      if (const store::VersionRecord record = registry.AddSelectionResults(version, results);
          record.selection_results_size() == std::ssize(results) &&
          ShouldTestTarget(registry, record)) {
        AdvanceTargetTest(group);
      } else {
        AdvanceComparison(group);
      }
  }
}

void EvaluationScheduler::AdvanceReport(int64_t version, std::vector<v1::EpisodeResult> results) {
  store::RunState& state = run_.mutable_state();
  const auto episode_count = static_cast<int>(results.size());
  const int missing_count = CountMissingReportEpisodes(run_.config(), state, episode_count,
                                                       CountEpisodesByTask(sessions_, results));
  if (missing_count > 0 && sessions_.evaluator_count() > 0) {
    StartEvaluation(version, store::Evaluation::REPORT, missing_count, episode_count);
    state.mutable_evaluation()->mutable_results()->Assign(results.begin(), results.end());
    return;
  }
  *run_.mutable_status().mutable_evaluation() = SummarizeEpisodes(std::move(results));
  state.clear_has_stale_report();
}

int EvaluationScheduler::CountTasks() const {
  return static_cast<int>(CountEpisodesByTask(sessions_, {}).size());
}

bool EvaluationScheduler::HasUnevaluatedVersion() const {
  return run_.status().versions() > run_.state().last_evaluated_version();
}

bool EvaluationScheduler::HasEvaluators(absl::Time now) const {
  return run_.state().had_evaluator() && now - last_evaluator_time_ <= kEvaluatorTimeout;
}

bool EvaluationScheduler::CanSelectByReturn(absl::Time now) const {
  return HasEvaluators(now) && GetSelectionEpisodes(run_.config()) > 0;
}

}  // namespace daggerfleet
