// Measures the return that a report compares the methods with.

#ifndef DAGGERFLEET_WORKER_CLI_REPORT_EXPERT_RETURN_H_
#define DAGGERFLEET_WORKER_CLI_REPORT_EXPERT_RETURN_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet::cli {

struct ExpertReturns {
  // The mean return, by the `seed` of the runs. Empty if it cannot be measured.
  std::map<int64_t, double> by_seed;
  // A sentence that says how it was measured, or why it is missing.
  std::string note;
};

// Runs a built-in task's expert on the episodes of each seed's final evaluation. This program
// cannot run a user's environment, so for one it takes the training return of the method `bc`, in
// which the expert controls every step. `methods` must not be empty.
absl::StatusOr<ExpertReturns> MeasureExpertReturns(std::span<const MethodRuns> methods);

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_REPORT_EXPERT_RETURN_H_
