// Swing a pendulum up and balance it, with a motor that is too weak to lift it directly. The
// constants and the reward are those of Gymnasium's Pendulum-v1.

#ifndef DAGGERFLEET_WORKER_TASKS_PENDULUM_PENDULUM_H_
#define DAGGERFLEET_WORKER_TASKS_PENDULUM_PENDULUM_H_

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/worker/actor.h"
#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet {

absl::StatusOr<Actor> MakePendulumActor(const v1::Config::Task& task);

ReportHooks GetPendulumReportHooks();

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_PENDULUM_PENDULUM_H_
