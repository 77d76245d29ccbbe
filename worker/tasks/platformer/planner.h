// The platformer's expert: a depth-limited search with access to the level's physics.

#ifndef DAGGERFLEET_WORKER_TASKS_PLATFORMER_PLANNER_H_
#define DAGGERFLEET_WORKER_TASKS_PLATFORMER_PLANNER_H_

#include "daggerfleet/worker/tasks/platformer/level.h"

namespace daggerfleet::platformer {

// Returns the first action of the plan that advances fastest without touching a hazard. It keeps a
// safety margin from hazards if any plan can. If no plan survives, it runs to the right.
Buttons PlanAction(const Level& level, const Player& player);

}  // namespace daggerfleet::platformer

#endif  // DAGGERFLEET_WORKER_TASKS_PLATFORMER_PLANNER_H_
