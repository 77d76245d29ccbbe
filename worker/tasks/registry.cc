#include "daggerfleet/worker/tasks/registry.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/worker/tasks/common/driving_report.h"
#include "daggerfleet/worker/tasks/kart/kart.h"
#include "daggerfleet/worker/tasks/ocr/ocr.h"
#include "daggerfleet/worker/tasks/pendulum/pendulum.h"
#include "daggerfleet/worker/tasks/platformer/platformer.h"
#include "daggerfleet/worker/tasks/road/report.h"
#include "daggerfleet/worker/tasks/road/road.h"
#include "daggerfleet/worker/tasks/street/street.h"
#include "daggerfleet/worker/tasks/tightrope/tightrope.h"
#include "daggerfleet/worker/tasks/trail/trail.h"

namespace daggerfleet {
namespace {

struct TaskEntry {
  std::string_view name;
  absl::StatusOr<Actor> (*make_actor)(const v1::Config::Task&);
  ReportHooks (*get_report_hooks)() = nullptr;
};

constexpr auto kTasks = std::to_array<TaskEntry>({
    {"kart", MakeKartActor, GetKartReportHooks},
    {"ocr", MakeOcrActor, GetOcrReportHooks},
    {"pendulum", MakePendulumActor, GetPendulumReportHooks},
    {"platformer", MakePlatformerActor, GetPlatformerReportHooks},
    {"road", MakeRoadActor, GetRoadReportHooks},
    {"street", MakeStreetActor, GetDrivingReportHooks},
    {"tightrope", MakeTightropeActor},
    {"trail", MakeTrailActor, GetDrivingReportHooks},
});

const TaskEntry* FindTask(std::string_view name) {
  for (const TaskEntry& entry : kTasks) {
    if (absl::EqualsIgnoreCase(entry.name, name)) return &entry;
  }
  return nullptr;
}

absl::Status ValidateSettings(const v1::Config::Task& task) {
  for (const auto& [key, value] :
       {std::pair("label_noise", task.label_noise()), {"slip", task.slip()}}) {
    if (value < 0 || value > 1) {
      return InvalidArgument("task.%s: expected 0 to 1, got %g", key, value);
    }
  }
  if (task.reaction_steps() < 0) {
    return InvalidArgument("task.reaction_steps: expected 0 or more, got %d",
                           task.reaction_steps());
  }
  if (task.has_horizon() && task.horizon() < 1) {
    return InvalidArgument("task.horizon: expected 1 or more, got %d", task.horizon());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Actor> MakeActor(const v1::Config::Task& task) {
  ABSL_RETURN_IF_ERROR(ValidateSettings(task));
  if (const TaskEntry* entry = FindTask(task.name())) return entry->make_actor(task);
  return InvalidArgument("task: expected one of %s, got %s",
                         absl::StrJoin(kTasks | std::views::transform(&TaskEntry::name), ", "),
                         task.name().empty() ? "none" : absl::StrCat("'", task.name(), "'"));
}

ReportHooks GetReportHooks(std::string_view task_name) {
  const TaskEntry* entry = FindTask(task_name);
  if (entry == nullptr || entry->get_report_hooks == nullptr) return {};
  return entry->get_report_hooks();
}

}  // namespace daggerfleet
