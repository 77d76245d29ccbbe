// Extracts the values that a report tabulates and plots from finished runs.

#ifndef DAGGERFLEET_WORKER_CLI_REPORT_FIGURES_H_
#define DAGGERFLEET_WORKER_CLI_REPORT_FIGURES_H_

#include <string_view>
#include <vector>

#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet::cli {

// Returns the spec of a standard figure or of one of the task's. Any other name is a metric of a
// user's environment, and gets a spec without bounds that refers to `name`.
FigureSpec GetFigureSpec(std::string_view name, const ReportHooks& hooks);

// Returns whether the figure describes a run's training, as opposed to its evaluation episodes.
bool IsTrainingFigure(std::string_view name);

// Returns the run's totals, and the final evaluation of its best version.
ReportFigures GetRunFigures(const FinishedRun& run, const ReportHooks& hooks);

// Returns, for each version in order, its score and the labels and seconds that it took.
std::vector<ReportFigures> GetVersionFigures(const FinishedRun& run, const ReportHooks& hooks);

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_REPORT_FIGURES_H_
