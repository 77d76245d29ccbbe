// Pure functions for the size and the cost of evaluations. Every config here has its defaults
// resolved.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_EVALUATION_BUDGET_H_
#define DAGGERFLEET_SERVER_COORDINATOR_EVALUATION_BUDGET_H_

#include <cstdint>
#include <map>
#include <string>

#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Returns the number of steps after which an evaluation episode is truncated.
int64_t ComputeStepLimit(const v1::Config& config, const store::RunState& state);
// Returns the number of episodes in the report evaluation, or 0 if evaluation is disabled. By
// default they take about half as many steps as training did, unless the run reports success, whose
// interval needs more.
int ComputeReportEpisodes(const v1::Config& config, const store::RunState& state, int task_count);
// Returns how many episodes a report with `episode_count` results still needs. By default it grows
// until it covers every task in `counts_by_task`. The outcomes have no effect, so it stays
// unbiased.
int CountMissingReportEpisodes(const v1::Config& config, const store::RunState& state,
                               int episode_count, const std::map<std::string, int>& counts_by_task);
// Returns the number of episodes that a comparison starts with, or 0 if selection is disabled.
int GetSelectionEpisodes(const v1::Config& config, int task_count = 1);

// Returns whether the run may start to compare another version during collection.
bool CanAffordComparison(const v1::Config& config, const store::RunState& state);
// Returns whether `step_count` more steps fit the budget for selection: half of the training steps,
// all of them with `target_return`, or several times as many with `target_success`. During
// collection, part of it is reserved for the final version.
bool CanAffordSelectionSteps(const v1::Config& config, const store::RunState& state,
                             int64_t step_count);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_EVALUATION_BUDGET_H_
