// A substitute for the platform game of Ross, Gordon and Bagnell (2011), with the paper's binary
// features: 14 for each cell of a 22x22 grid around the player, for the last 4 frames; 4 for each
// of the last 6 actions; and 24 for the player's state. Each episode generates its own level.

#ifndef DAGGERFLEET_WORKER_TASKS_PLATFORMER_PLATFORMER_H_
#define DAGGERFLEET_WORKER_TASKS_PLATFORMER_PLATFORMER_H_

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/worker/actor.h"
#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet {

absl::StatusOr<Actor> MakePlatformerActor(const v1::Config::Task& task);

ReportHooks GetPlatformerReportHooks();

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_PLATFORMER_PLATFORMER_H_
