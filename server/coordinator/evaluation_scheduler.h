// Decides which evaluations a run performs, and applies their results.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_EVALUATION_SCHEDULER_H_
#define DAGGERFLEET_SERVER_COORDINATOR_EVALUATION_SCHEDULER_H_

#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "daggerfleet/server/config/run_definition.h"
#include "daggerfleet/server/coordinator/policy_file_cache.h"
#include "daggerfleet/server/coordinator/run_context.h"
#include "daggerfleet/server/coordinator/session_table.h"

namespace daggerfleet {

// A run performs one evaluation at a time. A comparison decides whether the newest version becomes
// `best`: it evaluates the version and the incumbent on the same seeds, and doubles their number
// until the difference is significant or the budget is spent. If the version may reach
// the run's target, new episodes test that first. When training is over, a report evaluation
// measures the return of `best`, and a calibration evaluation sets its doubt thresholds. Not
// thread-safe.
class EvaluationScheduler {
 public:
  // The referenced objects must outlive the scheduler.
  EvaluationScheduler(RunContext& run, const SessionTable& sessions, PolicyFileCache& policy_files,
                      absl::Time now)
      : run_(run), sessions_(sessions), policy_files_(policy_files), last_evaluator_time_(now) {}

  // Applies the results of a completed evaluation, or cancels one whose evaluators are gone. Labels
  // that were added with no evaluator to compare versions reach `best` by their loss.
  void PollEvaluation(CommitGroup& group);
  // For the phase COLLECTING: starts a comparison of the newest version, if it has had none, an
  // evaluator is connected and the run can afford the steps. Returns whether it did.
  bool MaybeStartSelection(CommitGroup& group);
  // For the phase EVALUATING: starts the next evaluation, or finishes the run if none is left.
  void AdvanceFinalEvaluations(CommitGroup& group);
  // Cancels the evaluation in progress, and excludes all trained versions from selection.
  void InvalidateVersions(CommitGroup& group);
  // Call it after the run's settings have changed. With new weights, the next version replaces
  // `best`. Otherwise a `best` that was evaluated is replaced only by a comparison. Evaluations
  // that `changes` invalidate are repeated, if necessary once the next evaluator connects.
  void HandleSettingChanges(CommitGroup& group, const SettingChanges& changes);

 private:
  void TrackEvaluators(absl::Time now);

  void StartComparison(CommitGroup& group);
  // Starts the comparison's next evaluation, or ends the comparison.
  void AdvanceComparison(CommitGroup& group);
  // Evaluates the version on the comparison's seeds that it lacks. Returns whether it lacks any.
  bool MaybeStartMissingEpisodes(const store::VersionRecord& record);
  bool CanExtendComparison(const store::VersionRecord& candidate,
                           const store::VersionRecord& incumbent, int episode_count) const;
  // `record` must have just received its first selection results.
  bool ShouldTestTarget(const Registry& registry, const store::VersionRecord& record) const;
  // Starts the test's next evaluation, ends collection, or continues the comparison.
  void AdvanceTargetTest(CommitGroup& group);

  // `seed_offset` skips that many of the seeds of `kind`.
  void StartEvaluation(int64_t version, store::Evaluation::Kind kind, int episode_count,
                       int64_t seed_offset = 0);
  void ApplyResults(CommitGroup& group, const store::Evaluation& evaluation);
  // Stores the score of `best`, or adds episodes to the report.
  void AdvanceReport(int64_t version, std::vector<v1::EpisodeResult> results);
  int CountTasks() const;
  bool HasUnevaluatedVersion() const;
  // Whether an evaluator is connected, or may soon reconnect.
  bool HasEvaluators(absl::Time now) const;
  bool CanSelectByReturn(absl::Time now) const;

  RunContext& run_;
  const SessionTable& sessions_;
  PolicyFileCache& policy_files_;
  absl::Time last_evaluator_time_;  // When an evaluator was last connected.
  bool has_evaluator_ = false;      // At the last call of PollEvaluation().
  int evaluator_count_ = 0;         // At the same time.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_EVALUATION_SCHEDULER_H_
