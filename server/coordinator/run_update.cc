#include "daggerfleet/server/coordinator/run_update.h"

#include "absl/strings/str_format.h"
#include "daggerfleet/server/config/config_queries.h"
#include "daggerfleet/server/coordinator/assignments.h"
#include "daggerfleet/server/coordinator/collection_rules.h"

namespace daggerfleet {

absl::Status CheckUpdateIsSafe(const SettingsUpdate& update, const store::RunState& state,
                               const v1::RunStatus& status) {
  if (!update.changes.startup_key.empty() && status.workers() > 0) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s: workers read it only when they start; stop the run's %d connected workers first",
        update.changes.startup_key, status.workers()));
  }
  const v1::Config& config = update.definition.config();
  const int64_t remaining_budget = ComputeRemainingBudget(config, status);
  const int64_t assigned_labels = CountAssignedLabels(state);
  if (update.changes.stopping && config.sync() && status.phase() == v1::RunStatus::COLLECTING &&
      remaining_budget > 0 && remaining_budget < assigned_labels) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "labels, steps: the round in progress needs %d more labels, but the new budget leaves %d; "
        "choose a larger budget, or finish the run",
        assigned_labels, remaining_budget));
  }
  return absl::OkStatus();
}

UpdatePlan PlanUpdate(const SettingsUpdate& update, const v1::RunStatus& status,
                      bool has_reached_target) {
  SettingChanges changes = update.changes;
  const v1::Config& config = update.definition.config();
  const bool is_target_met =
      has_reached_target && !changes.target && !changes.weights && !changes.episodes;
  const bool has_budget = !CheckBudgets(config, status, status.seconds());
  // Without a new stopping condition, whatever ended collection still applies.
  const bool reopens = changes.stopping && has_budget && !is_target_met;
  const bool will_collect = reopens || (has_budget && status.phase() == v1::RunStatus::COLLECTING);
  // A final fit alone would hardly show the effect of other optimizer settings.
  changes.weights = changes.weights || (changes.optimizer && !will_collect);
  return {
      .event = {.reopens_collection = reopens,
                .requires_training = changes.weights && !IsExternal(config),
                .requires_evaluation = changes.episodes || changes.report || changes.calibration},
      .changes = changes,
      .needs_version = changes.weights || (changes.gate && will_collect)};
}

store::RunState MakeForkState(const store::RunState& source) {
  store::RunState fork;
  // A round that `sync` has started is not repeated, because it would have the same seeds.
  const bool has_started_round = HasPendingAssignments(source, v1::Batch::TRAINING);
  fork.mutable_status()->set_round(source.status().round() + (has_started_round ? 1 : 0));
  fork.set_max_episode_length(source.max_episode_length());
  fork.set_round_labels(source.round_labels());
  return fork;
}

}  // namespace daggerfleet
