#include "daggerfleet/worker/cli/report/figures.h"

#include <algorithm>
#include <array>
#include <span>

namespace daggerfleet::cli {
namespace {

// Followed by a task's name.
constexpr std::string_view kTaskSuccessPrefix = "success_rate/";

constexpr auto kEvaluationSpecs = std::to_array<FigureSpec>({
    {.name = "success_rate", .unit = "fraction of episodes", .min = 0, .max = 1},
    {.name = "return", .unit = "reward per episode"},
    {.name = "expert_return", .unit = "reward per episode"},
    {.name = "failure_rate", .unit = "fraction of episodes", .min = 0, .max = 1},
});

constexpr auto kTrainingSpecs = std::to_array<FigureSpec>({
    {.name = "labels", .unit = "total per run", .min = 0},
    {.name = "steps", .unit = "total per run", .min = 0},
    {.name = "seconds", .unit = "total per run", .min = 0},
    {.name = "regret",
     .unit = "loss",
     .description =
         "Regret is the mean loss of all versions so far on the states that they visited, minus "
         "the newest version's loss on the whole dataset. It falls towards 0 when the dataset "
         "covers the states that the policy reaches. A loss is a mean squared error in units of "
         "the labels' variance, or the fraction of wrong classes."},
    {.name = "tau",
     .unit = "doubt",
     .min = 0,
     .description = "The mean doubt at the last quarter of the supervisor's takeovers."},
});

ReportFigures GetScoreFigures(const v1::Score& score, const ReportHooks& hooks) {
  if (score.episodes() == 0) return {};
  ReportFigures figures(score.metrics().begin(), score.metrics().end());
  if (hooks.derive_figures != nullptr) hooks.derive_figures(figures);
  figures["return"] = score.mean_return();
  figures["failure_rate"] = static_cast<double>(score.failures()) / score.episodes();
  if (score.has_success_rate()) figures["success_rate"] = score.success_rate();
  for (const auto& [task, task_score] : score.by_task()) {
    if (!task_score.has_success_rate() || score.by_task_size() == 1) continue;
    figures[absl::StrCat(kTaskSuccessPrefix, task)] = task_score.success_rate();
  }
  return figures;
}

}  // namespace

FigureSpec GetFigureSpec(std::string_view name, const ReportHooks& hooks) {
  if (name.starts_with(kTaskSuccessPrefix)) {
    FigureSpec spec = GetFigureSpec("success_rate", hooks);
    spec.name = name;
    return spec;
  }
  using Specs = std::span<const FigureSpec>;
  for (const Specs specs :
       {Specs(kEvaluationSpecs), Specs(kTrainingSpecs), Specs(hooks.figure_specs)}) {
    const auto spec = std::ranges::find(specs, name, &FigureSpec::name);
    if (spec != specs.end()) return *spec;
  }
  return {.name = name, .unit = "mean per episode"};
}

bool IsTrainingFigure(std::string_view name) {
  return std::ranges::contains(kTrainingSpecs, name, &FigureSpec::name);
}

ReportFigures GetRunFigures(const FinishedRun& run, const ReportHooks& hooks) {
  const v1::RunStatus& status = run.run.status();
  ReportFigures figures = GetScoreFigures(status.evaluation(), hooks);
  figures["labels"] = static_cast<double>(status.labels());
  figures["steps"] = static_cast<double>(status.steps());
  figures["seconds"] = status.seconds();
  if (status.has_regret()) figures["regret"] = status.regret();
  if (status.thresholds().has_tau()) figures["tau"] = status.thresholds().tau();
  return figures;
}

std::vector<ReportFigures> GetVersionFigures(const FinishedRun& run, const ReportHooks& hooks) {
  std::vector<ReportFigures> versions;
  for (const v1::Version& version : run.versions.versions()) {
    ReportFigures& figures = versions.emplace_back(GetScoreFigures(version.selection(), hooks));
    figures["version"] = static_cast<double>(version.number());
    figures["labels"] = static_cast<double>(version.labels());
    figures["seconds"] = version.seconds();
    if (version.has_regret()) figures["regret"] = version.regret();
  }
  return versions;
}

}  // namespace daggerfleet::cli
