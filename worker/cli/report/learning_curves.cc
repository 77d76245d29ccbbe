#include "daggerfleet/worker/cli/report/learning_curves.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "daggerfleet/core/policy/score.h"
#include "daggerfleet/worker/cli/report/figures.h"
#include "daggerfleet/worker/cli/report/seed_statistic.h"

namespace daggerfleet::cli {
namespace {

constexpr int kSegmentsPerCurve = 40;

// y by x.
using Curve = std::map<double, double>;

// Omits the seeds that have no version with the figure `spec.y`.
std::vector<Curve> GetSeedCurves(const MethodRuns& method, const LearningCurveSpec& spec,
                                 const ReportHooks& hooks) {
  const std::string x_name(spec.x);
  const std::string y_name(spec.y);
  std::vector<Curve> curves;
  for (const FinishedRun& run : method.runs) {
    Curve curve;
    for (const ReportFigures& version : GetVersionFigures(run, hooks)) {
      if (version.contains(y_name)) curve[version.at(x_name)] = version.at(y_name);
    }
    if (!curve.empty()) curves.push_back(std::move(curve));
  }
  return curves;
}

// Returns evenly spaced points [x, mean, low, high], starting at the first x at which every seed
// has a version. Between its versions a seed's y is interpolated, and after the last it is
// constant. `curves` must not be empty.
Json ComputeMeanCurve(std::span<const Curve> curves, const FigureSpec& figure) {
  double min_x = 0;
  double max_x = 0;
  for (const Curve& curve : curves) {
    min_x = std::max(min_x, curve.begin()->first);
    max_x = std::max(max_x, curve.rbegin()->first);
  }
  const int last_index = min_x < max_x ? kSegmentsPerCurve : 0;
  Json points = Json::array();
  for (int i = 0; i <= last_index; ++i) {
    const double x = std::lerp(min_x, max_x, static_cast<double>(i) / kSegmentsPerCurve);
    std::vector<double> values;
    values.reserve(curves.size());
    for (const Curve& curve : curves) {
      const auto next = curve.upper_bound(x);
      const auto [previous_x, previous_y] = *std::prev(next);
      values.push_back(
          next == curve.end()
              ? previous_y
              : std::lerp(previous_y, next->second, (x - previous_x) / (next->first - previous_x)));
    }
    const SeedStatistic statistic = ComputeSeedStatistic(std::move(values), figure);
    points.push_back(
        {x, statistic.mean, statistic.displayed_interval.low, statistic.displayed_interval.high});
  }
  return points;
}

// Appends the unit, unless the name already ends with it.
std::string FormatAxisTitle(const FigureSpec& figure) {
  std::string name = absl::StrReplaceAll(figure.name, {{"_", " "}});
  if (absl::EndsWith(name, figure.unit)) return name;
  return absl::StrCat(name, " (", figure.unit, ")");
}

}  // namespace

std::vector<Json> CreateLearningCurves(std::span<const MethodRuns> methods,
                                       const ReportHooks& hooks,
                                       const ExpertReturns& expert_returns) {
  std::vector<LearningCurveSpec> specs = {{"Success against labels", "labels", "success_rate"},
                                          {"Return against labels", "labels", "return"},
                                          {"Return against time", "seconds", "return"},
                                          {"Regret", "labels", "regret"}};
  specs.append_range(hooks.learning_curves);
  std::vector<Json> charts;
  for (const LearningCurveSpec& spec : specs) {
    const FigureSpec figure = GetFigureSpec(spec.y, hooks);
    Json series = Json::array();
    for (const MethodRuns& method : methods) {
      const std::vector<Curve> curves = GetSeedCurves(method, spec, hooks);
      if (curves.empty()) continue;
      // A map with numeric keys is serialized as an array of [x, y].
      series.push_back({{"name", method.name},
                        {"points", ComputeMeanCurve(curves, figure)},
                        {"seedCurves", curves}});
    }
    if (series.empty()) continue;
    Json chart = {{"title", spec.title},
                  {"x", spec.x},
                  {"y", FormatAxisTitle(figure)},
                  {"note", figure.description},
                  {"series", series}};
    if (spec.y == "return" && !expert_returns.by_seed.empty()) {
      const auto returns = std::ranges::to<std::vector>(std::views::values(expert_returns.by_seed));
      chart["level"] = {{"name", "expert"}, {"y", EstimateMean(returns).mean}};
    }
    charts.push_back(std::move(chart));
  }
  return charts;
}

}  // namespace daggerfleet::cli
