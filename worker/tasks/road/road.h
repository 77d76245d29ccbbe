// The driving task of HG-DAgger (Kelly et al., 2019): a one-way, two-lane road with parked cars.

#ifndef DAGGERFLEET_WORKER_TASKS_ROAD_ROAD_H_
#define DAGGERFLEET_WORKER_TASKS_ROAD_ROAD_H_

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/worker/actor.h"

namespace daggerfleet {

absl::StatusOr<Actor> MakeRoadActor(const v1::Config::Task& task);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_ROAD_ROAD_H_
