// Looks up the built-in tasks by name, ignoring case. Thread-safe.
//
// To add a task, create a directory that defines a function like MakePendulumActor(), and add a row
// to the table in registry.cc.

#ifndef DAGGERFLEET_WORKER_TASKS_REGISTRY_H_
#define DAGGERFLEET_WORKER_TASKS_REGISTRY_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/worker/actor.h"
#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet {

// Returns a new environment and expert for `task`.
// InvalidArgument: a setting is out of range, or `task.name` is unknown, in which case the message
// lists the valid names.
absl::StatusOr<Actor> MakeActor(const v1::Config::Task& task);

// Returns empty hooks if the task has none, or is not a built-in task.
ReportHooks GetReportHooks(std::string_view task_name);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_REGISTRY_H_
