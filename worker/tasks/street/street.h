// A substitute for DroNet's city footage (Loquercio et al., 2018): follow a winding street, and
// stop for obstacles until they move aside. Each episode generates its own street.

#ifndef DAGGERFLEET_WORKER_TASKS_STREET_STREET_H_
#define DAGGERFLEET_WORKER_TASKS_STREET_STREET_H_

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/worker/actor.h"

namespace daggerfleet {

absl::StatusOr<Actor> MakeStreetActor(const v1::Config::Task& task);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_STREET_STREET_H_
