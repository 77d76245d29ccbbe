// The road task's part of a comparison report, following HG-DAgger (Kelly et al., 2019).

#ifndef DAGGERFLEET_WORKER_TASKS_ROAD_REPORT_H_
#define DAGGERFLEET_WORKER_TASKS_ROAD_REPORT_H_

#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet {

// Extends GetDrivingReportHooks() with:
// - a chart of each method's steering distribution, and the figure `steering_distance`, which is
//   the Bhattacharyya distance between a run's distribution and the expert's;
// - a map of one policy's doubt over the road, and a chart of how well a threshold on doubt detects
//   occupied space. The policy is the first of the method `hg`, or else of the last method.
ReportHooks GetRoadReportHooks();

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_ROAD_REPORT_H_
