// Writes the report that compares methods. A task extends it through its ReportHooks.

#ifndef DAGGERFLEET_WORKER_CLI_REPORT_REPORT_H_
#define DAGGERFLEET_WORKER_CLI_REPORT_REPORT_H_

#include <filesystem>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "daggerfleet/core/util/json.h"
#include "daggerfleet/worker/cli/output/format.h"
#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet::cli {

struct ReportSummary {
  std::filesystem::path html_path;
  // By method, then by figure: the `mean`, the bounds `low` and `high` of its 95% confidence
  // interval (null with one seed, and clipped to the figure's possible values), and the `values` of
  // the seeds.
  Json statistics;
  // A header row of methods, then one row for each figure. The last column is the unit.
  TextTable table;
  // Says what the intervals in `table` are.
  std::string note;
};

// Writes report.html, summary.csv, runs.csv and curves.csv in `output_directory`. `methods` must
// not be empty, and all its runs must have the same task.
absl::StatusOr<ReportSummary> WriteReport(std::span<const MethodRuns> methods,
                                          const std::filesystem::path& output_directory);

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_REPORT_REPORT_H_
