// The worst case for behavior cloning (Ross, Gordon and Bagnell, 2011). The walker must lean
// against the rope's sway. The observation shows the wrong direction with probability `task.slip`,
// whereas the expert reads the true one. After a fall, each step has a reward of -1 until the
// walker climbs back, an action that the expert's own episodes never contain.

#ifndef DAGGERFLEET_WORKER_TASKS_TIGHTROPE_TIGHTROPE_H_
#define DAGGERFLEET_WORKER_TASKS_TIGHTROPE_TIGHTROPE_H_

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/worker/actor.h"

namespace daggerfleet {

absl::StatusOr<Actor> MakeTightropeActor(const v1::Config::Task& task);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_TIGHTROPE_TIGHTROPE_H_
