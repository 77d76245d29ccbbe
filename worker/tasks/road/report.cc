#include "daggerfleet/worker/tasks/road/report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/worker/rollout/episode.h"
#include "daggerfleet/worker/tasks/common/driving_report.h"
#include "daggerfleet/worker/tasks/road/environment.h"
#include "daggerfleet/worker/tasks/road/road.h"

namespace daggerfleet {
namespace {

constexpr int kSteeringBinCount = 21;
constexpr int kSteeringEpisodeCount = 10;
// The doubt map covers 100 m by 12 m, in cells of 1 m by 0.25 m.
constexpr int kMapColumnCount = 100;
constexpr int kMapRowCount = 48;
constexpr double kMapHalfWidth = 6;
constexpr int kThresholdCount = 50;

// The fraction of steps in each bin of the steering angle.
using SteeringHistogram = std::array<double, kSteeringBinCount>;

absl::StatusOr<SteeringHistogram> MeasureSteering(const v1::Config::Task& task,
                                                  ActionSelector select_action) {
  RoadEnvironment road(task);
  SteeringHistogram histogram{};
  double step_count = 0;
  const auto select_and_count = [&](const Observation& observation) -> absl::StatusOr<Value> {
    ABSL_ASSIGN_OR_RETURN(Value action, select_action(observation));
    const double normalized = (action.As<float>()[0] / RoadEnvironment::kMaxSteeringAngle + 1) / 2;
    ++histogram.at(
        std::clamp(static_cast<int>(normalized * kSteeringBinCount), 0, kSteeringBinCount - 1));
    ++step_count;
    return action;
  };
  for (int seed = 0; seed < kSteeringEpisodeCount; ++seed) {
    ABSL_RETURN_IF_ERROR(
        RunEpisode(road, seed, std::numeric_limits<int32_t>::max(), select_and_count).status());
  }
  for (double& bin : histogram) bin /= step_count;
  return histogram;
}

double ComputeBhattacharyyaDistance(const SteeringHistogram& a, const SteeringHistogram& b) {
  double coefficient = 0;
  for (int bin = 0; bin < kSteeringBinCount; ++bin) coefficient += std::sqrt(a.at(bin) * b.at(bin));
  return -std::log(std::clamp(coefficient, 1e-12, 1.0));
}

Json MakeSteeringSeries(const std::string& name, const SteeringHistogram& histogram) {
  Json points = Json::array();
  for (int bin = 0; bin < kSteeringBinCount; ++bin) {
    const double bin_center =
        ((bin + 0.5) / kSteeringBinCount * 2 - 1) * RoadEnvironment::kMaxSteeringAngle;
    points.push_back({bin_center, std::sqrt(histogram.at(bin))});
  }
  return {{"name", name}, {"points", points}};
}

absl::Status AddSteeringComparison(std::span<const MethodRuns> methods, TaskReport& report) {
  const v1::Config::Task& task = methods.front().runs.front().run.config().task();
  ABSL_ASSIGN_OR_RETURN(const Actor actor, MakeRoadActor(task));
  const auto run_expert = [&](const Observation& observation) {
    return actor.expert->Act(observation);
  };
  ABSL_ASSIGN_OR_RETURN(const SteeringHistogram expert_histogram,
                        MeasureSteering(task, run_expert));
  Json series = Json::array();
  for (const MethodRuns& method : methods) {
    SteeringHistogram mean_histogram{};
    for (const FinishedRun& finished : method.runs) {
      const auto run_policy = [&](const Observation& observation) -> absl::StatusOr<Value> {
        ABSL_ASSIGN_OR_RETURN(const Decision decision, finished.best_policy.Act(observation));
        return decision.action;
      };
      ABSL_ASSIGN_OR_RETURN(const SteeringHistogram histogram, MeasureSteering(task, run_policy));
      for (int bin = 0; bin < kSteeringBinCount; ++bin) {
        mean_histogram.at(bin) += histogram.at(bin) / static_cast<double>(method.runs.size());
      }
      report.figures_by_run[finished.run.config().name()]["steering_distance"] =
          ComputeBhattacharyyaDistance(histogram, expert_histogram);
    }
    series.push_back(MakeSteeringSeries(method.name, mean_histogram));
  }
  series.push_back(MakeSteeringSeries("expert", expert_histogram));
  report.charts.push_back(
      {{"title", "Steering"},
       {"x", "steering angle (rad)"},
       {"y", "√ fraction of steps"},
       {"series", series},
       {"note", "The table lists each method's Bhattacharyya distance from the expert."}});
  return absl::OkStatus();
}

struct MapCell {
  float doubt;
  bool is_occupied;  // A car here would be off the road or in a collision.
};

// Returns, in row-major order, the policy's doubt for a car in each cell that is heading along the
// road at cruise speed.
absl::StatusOr<std::vector<MapCell>> ComputeDoubtMap(const Policy& policy) {
  RoadEnvironment road;
  road.Reset(0);
  std::vector<MapCell> cells;
  for (int row = 0; row < kMapRowCount; ++row) {
    for (int column = 0; column < kMapColumnCount; ++column) {
      const Car car{.x = column + 0.5,
                    .y = kMapHalfWidth * (1 - 2 * (row + 0.5) / kMapRowCount),
                    .speed = RoadEnvironment::kCruiseSpeed};
      ABSL_ASSIGN_OR_RETURN(const Decision decision, policy.Act(road.MakeObservation(car)));
      cells.emplace_back(decision.doubt,
                         RoadEnvironment::IsOffRoad(car) || road.FindCollision(car));
    }
  }
  return cells;
}

// Scores `doubt >= threshold` as a classifier of occupied cells.
ReportFigures ScoreThreshold(std::span<const MapCell> cells, double threshold) {
  double true_positives = 0;
  double predicted_positives = 0;
  double positives = 0;
  for (const MapCell& cell : cells) {
    if (cell.doubt >= threshold && cell.is_occupied) ++true_positives;
    if (cell.doubt >= threshold) ++predicted_positives;
    if (cell.is_occupied) ++positives;
  }
  const double negatives = static_cast<double>(cells.size()) - positives;
  const double recall = true_positives / positives;
  const double false_positive_rate = (predicted_positives - true_positives) / negatives;
  return {{"precision", predicted_positives > 0 ? true_positives / predicted_positives : 1},
          {"recall", recall},
          {"F1", 2 * true_positives / (predicted_positives + positives)},
          {"balanced accuracy", (recall + 1 - false_positive_rate) / 2}};
}

Json MakeDoubtMapChart(const FinishedRun& finished, std::span<const MapCell> cells) {
  Json chart = {
      {"title", "Doubt over the road: " + finished.run.config().name()},
      {"columns", kMapColumnCount},
      {"note", "100 m by 12 m. Darker cells have more doubt; occupied space is outlined."}};
  for (const MapCell& cell : cells) {
    chart["values"].push_back(std::round(cell.doubt * 1e4) / 1e4);
    chart["outlined"].push_back(cell.is_occupied ? 1 : 0);
  }
  return chart;
}

// The thresholds are equally spaced quantiles of the cells' doubts.
Json MakeThresholdChart(const FinishedRun& finished, std::vector<MapCell> cells) {
  std::ranges::sort(cells, {}, &MapCell::doubt);
  std::map<std::string, Json> points_by_score;
  for (size_t i = 0; i < cells.size(); i += cells.size() / kThresholdCount) {
    for (const auto& [name, value] : ScoreThreshold(cells, cells[i].doubt)) {
      points_by_score[name].push_back({cells[i].doubt, value});
    }
  }
  Json chart = {{"title", "Doubt as a test for occupied space: " + finished.run.config().name()},
                {"x", "doubt threshold"},
                {"y", "score"}};
  for (const auto& [name, points] : points_by_score) {
    chart["series"].push_back({{"name", name}, {"points", points}});
  }
  if (finished.best_policy.thresholds().has_tau()) {
    const double tau = finished.best_policy.thresholds().tau();
    chart["mark"] = {{"name", "τ"}, {"x", tau}};
    const ReportFigures scores = ScoreThreshold(cells, tau);
    chart["note"] = absl::StrFormat("At τ = %.3g: precision %.2f, recall %.2f, F1 %.2f.", tau,
                                    scores.at("precision"), scores.at("recall"), scores.at("F1"));
  }
  return chart;
}

absl::StatusOr<TaskReport> CreateRoadReport(std::span<const MethodRuns> methods) {
  TaskReport report;
  ABSL_RETURN_IF_ERROR(AddSteeringComparison(methods, report));
  const auto hg_method = std::ranges::find(methods, "hg", &MethodRuns::name);
  const FinishedRun& finished =
      (hg_method == methods.end() ? methods.back() : *hg_method).runs.front();
  ABSL_ASSIGN_OR_RETURN(const std::vector<MapCell> cells, ComputeDoubtMap(finished.best_policy));
  report.charts.push_back(MakeDoubtMapChart(finished, cells));
  report.charts.push_back(MakeThresholdChart(finished, cells));
  return report;
}

}  // namespace

ReportHooks GetRoadReportHooks() {
  ReportHooks hooks = GetDrivingReportHooks();
  hooks.figure_specs.push_back({.name = "steering_distance",
                                .unit = "Bhattacharyya distance",
                                .min = 0,
                                .description = "How much the distribution of steering angles "
                                               "differs from the expert's. 0 means identical."});
  hooks.create_report = CreateRoadReport;
  return hooks;
}

}  // namespace daggerfleet
