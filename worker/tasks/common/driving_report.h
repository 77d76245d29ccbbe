// Report figures for tasks that have a `metres` metric.

#ifndef DAGGERFLEET_WORKER_TASKS_COMMON_DRIVING_REPORT_H_
#define DAGGERFLEET_WORKER_TASKS_COMMON_DRIVING_REPORT_H_

#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet {

// The hooks add the rates per kilometer of `collisions` and `departures`, if the task reports them,
// and replace `seconds_off_road` with the mean duration of a departure.
ReportHooks GetDrivingReportHooks();

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_COMMON_DRIVING_REPORT_H_
