// A substitute for the forest footage of Giusti et al. (2016). Each episode generates its own
// trail.
//
// While the expert is in control, it acts as the paper's hiker with three cameras: it follows the
// trail regardless of the label, and successive steps show the left, center and right camera.

#ifndef DAGGERFLEET_WORKER_TASKS_TRAIL_TRAIL_H_
#define DAGGERFLEET_WORKER_TASKS_TRAIL_TRAIL_H_

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/worker/actor.h"

namespace daggerfleet {

absl::StatusOr<Actor> MakeTrailActor(const v1::Config::Task& task);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_TRAIL_TRAIL_H_
