// Builds the learning curves of a report.

#ifndef DAGGERFLEET_WORKER_CLI_REPORT_LEARNING_CURVES_H_
#define DAGGERFLEET_WORKER_CLI_REPORT_LEARNING_CURVES_H_

#include <span>
#include <vector>

#include "daggerfleet/core/util/json.h"
#include "daggerfleet/worker/cli/report/expert_return.h"
#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet::cli {

// Returns the standard charts followed by the task's, as LineChartSpec objects (see
// server/http/web/src/charts.ts). Each series is one method's mean over seeds, with its interval
// and the curve of each seed. The charts of the return also show the mean of `expert_returns`. A
// chart with no data is omitted.
std::vector<Json> CreateLearningCurves(std::span<const MethodRuns> methods,
                                       const ReportHooks& hooks,
                                       const ExpertReturns& expert_returns);

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_REPORT_LEARNING_CURVES_H_
