#include "daggerfleet/worker/tasks/common/driving_report.h"

#include <array>
#include <string>

namespace daggerfleet {
namespace {

constexpr auto kLearningCurves = std::to_array<LearningCurveSpec>({
    {"Collisions", "labels", "collisions_per_km"},
    {"Departures", "labels", "departures_per_km"},
    {"Length of a departure", "labels", "departure_seconds"},
});

void DeriveDrivingFigures(ReportFigures& figures) {
  const auto seconds_off_road = figures.extract("seconds_off_road");
  if (seconds_off_road && figures["departures"] > 0) {
    figures["departure_seconds"] = seconds_off_road.mapped() / figures["departures"];
  }
  const auto distance = figures.find("metres");
  if (distance == figures.end() || distance->second <= 0) return;
  for (const std::string event : {"collisions", "departures"}) {
    if (figures.contains(event))
      figures[event + "_per_km"] = 1000 * figures[event] / distance->second;
  }
}

}  // namespace

ReportHooks GetDrivingReportHooks() {
  return {.figure_specs = {{.name = "metres", .unit = "m per episode"},
                           {.name = "collisions", .unit = "per episode", .min = 0},
                           {.name = "collisions_per_km", .unit = "per km", .min = 0},
                           {.name = "departures", .unit = "per episode", .min = 0},
                           {.name = "departures_per_km", .unit = "per km", .min = 0},
                           {.name = "departure_seconds", .unit = "s per departure", .min = 0},
                           {.name = "lost", .unit = "fraction of episodes", .min = 0, .max = 1}},
          .derive_figures = DeriveDrivingFigures,
          .learning_curves = kLearningCurves};
}

}  // namespace daggerfleet
