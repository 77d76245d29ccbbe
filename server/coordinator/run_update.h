// Pure functions that decide what new settings mean for a run, and what a fork starts with.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_RUN_UPDATE_H_
#define DAGGERFLEET_SERVER_COORDINATOR_RUN_UPDATE_H_

#include "absl/status/status.h"
#include "daggerfleet/server/config/run_definition.h"
#include "daggerfleet/server/coordinator/run_lifecycle.h"

namespace daggerfleet {

struct UpdatePlan {
  lifecycle::SettingsChanged event;
  // The update's changes. `weights` is set whenever training starts from new weights.
  SettingChanges changes;
  // The run must publish a version even if it gets no new labels.
  bool needs_version = false;
};

// `status` is the served status of the run that has `state`.
// FailedPrecondition, naming the key: connected workers could not follow the update, or the round
// that a `sync` run is collecting would exceed the new budget.
absl::Status CheckUpdateIsSafe(const SettingsUpdate& update, const store::RunState& state,
                               const v1::RunStatus& status);

// `has_reached_target` is whether a version was confirmed to reach the run's old target.
UpdatePlan PlanUpdate(const SettingsUpdate& update, const v1::RunStatus& status,
                      bool has_reached_target);

// Returns the progress that a fork takes from `source` beside the dataset. It includes no versions.
store::RunState MakeForkState(const store::RunState& source);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_RUN_UPDATE_H_
