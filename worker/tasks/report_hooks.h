// How a task adds its own figures and charts to the report of `daggerfleet compare`.

#ifndef DAGGERFLEET_WORKER_TASKS_REPORT_HOOKS_H_
#define DAGGERFLEET_WORKER_TASKS_REPORT_HOOKS_H_

#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/core/util/json.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

// Named values in a report's tables. A figure that is undefined for a run or a version is omitted.
using ReportFigures = std::map<std::string, double>;

// Describes one figure to the reader of a report.
struct FigureSpec {
  std::string_view name;
  std::string_view unit;
  // The range of possible values. Confidence intervals are clipped to it.
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  // For a figure whose name and unit do not explain it.
  std::string_view description;
};

struct FinishedRun {
  v1::Run run;
  v1::ListVersionsResponse versions;
  Policy best_policy;
};

struct MethodRuns {
  std::string name;               // Of the method, such as "dagger".
  std::vector<FinishedRun> runs;  // One for each seed. Never empty.
};

// A chart of one figure of each policy version (`y`) against another (`x`).
struct LearningCurveSpec {
  std::string_view title;
  std::string_view x;
  std::string_view y;
};

struct TaskReport {
  // In the format that server/http/web/src/charts.ts draws. They follow the learning curves.
  std::vector<Json> charts;
  // Additional figures for each run's row of the tables, by run name.
  std::map<std::string, ReportFigures> figures_by_run;
};

// Every member is optional. The functions are thread-safe.
struct ReportHooks {
  // Describes the task's metrics, and the figures that the functions below add.
  std::vector<FigureSpec> figure_specs;
  // Rewrites `figures`, which initially holds the mean of each metric over the episodes. Called for
  // every score that has at least one episode.
  void (*derive_figures)(ReportFigures& figures) = nullptr;
  // Drawn after the learning curves that every task has.
  std::span<const LearningCurveSpec> learning_curves;
  // Called once for each report. `methods` is not empty, and all its runs have the same task.
  absl::StatusOr<TaskReport> (*create_report)(std::span<const MethodRuns> methods) = nullptr;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_REPORT_HOOKS_H_
