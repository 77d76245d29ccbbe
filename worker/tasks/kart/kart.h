// A substitute for the racing game of Ross, Gordon and Bagnell (2011). The kart drives a lap of one
// fixed, floating track at constant speed. If it falls off, it is returned to the center line.

#ifndef DAGGERFLEET_WORKER_TASKS_KART_KART_H_
#define DAGGERFLEET_WORKER_TASKS_KART_KART_H_

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/worker/actor.h"
#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet {

absl::StatusOr<Actor> MakeKartActor(const v1::Config::Task& task);

ReportHooks GetKartReportHooks();

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_KART_KART_H_
