#include "daggerfleet/worker/cli/report/report.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/server/http/web/assets.h"
#include "daggerfleet/worker/cli/report/expert_return.h"
#include "daggerfleet/worker/cli/report/figures.h"
#include "daggerfleet/worker/cli/report/learning_curves.h"
#include "daggerfleet/worker/cli/report/seed_statistic.h"
#include "daggerfleet/worker/tasks/registry.h"

namespace daggerfleet::cli {
namespace {

// The figures of one run, or of one of its versions.
struct Row {
  std::string method;
  int64_t seed;
  ReportFigures figures;
};

// One figure of the runs, with a statistic for each method in the order of the methods.
struct FigureSummary {
  std::string name;
  std::string unit;
  std::string description;
  std::vector<std::pair<std::string, SeedStatistic>> statistics_by_method;
};

std::set<std::string> GetFigureNames(std::span<const Row> rows) {
  std::set<std::string> names;
  for (const Row& row : rows) {
    for (const auto& [name, value] : row.figures) names.insert(name);
  }
  return names;
}

// The success rates and returns come first, then the other figures of the evaluation, then those of
// training.
std::vector<FigureSummary> SummarizeFigures(std::span<const MethodRuns> methods,
                                            std::span<const Row> run_rows,
                                            const ReportHooks& hooks) {
  auto names = std::ranges::to<std::vector>(GetFigureNames(run_rows));
  std::ranges::sort(names, {}, [](const std::string& name) {
    return std::tuple(!name.starts_with("success_rate"), name != "return", name != "expert_return",
                      IsTrainingFigure(name), name);
  });
  std::vector<FigureSummary> figures;
  for (const std::string& name : names) {
    const FigureSpec spec = GetFigureSpec(name, hooks);
    FigureSummary figure{
        .name = name, .unit = std::string(spec.unit), .description = std::string(spec.description)};
    for (const MethodRuns& method : methods) {
      std::vector<double> values;
      for (const Row& row : run_rows) {
        if (row.method == method.name && row.figures.contains(name))
          values.push_back(row.figures.at(name));
      }
      figure.statistics_by_method.emplace_back(method.name,
                                               ComputeSeedStatistic(std::move(values), spec));
    }
    figures.push_back(std::move(figure));
  }
  return figures;
}

TextTable CreateSummaryTable(std::span<const MethodRuns> methods,
                             std::span<const FigureSummary> figures) {
  TextTable table = {{""}};
  for (const MethodRuns& method : methods) table[0].push_back(method.name);
  table[0].emplace_back("unit");
  for (const FigureSummary& figure : figures) {
    std::vector<std::string> cells = {figure.name};
    for (const auto& [method, statistic] : figure.statistics_by_method) {
      cells.push_back(FormatSeedStatistic(statistic));
    }
    cells.push_back(figure.unit);
    table.push_back(std::move(cells));
  }
  return table;
}

Json CreateStatisticsJson(std::span<const FigureSummary> figures) {
  Json json = Json::object();
  for (const FigureSummary& figure : figures) {
    for (const auto& [method, statistic] : figure.statistics_by_method) {
      if (statistic.values.empty()) continue;
      Json& entry = json[method][figure.name];
      entry = {{"mean", statistic.mean},
               {"low", nullptr},
               {"high", nullptr},
               {"values", statistic.values}};
      const auto [low, high] = statistic.confidence_interval;
      if (statistic.has_interval()) entry.update({{"low", low}, {"high", high}});
    }
  }
  return json;
}

// A figure's name may end in the name of a user's task. It never starts with one, so a spreadsheet
// does not read it as a formula.
std::string QuoteCsvCell(const std::string& name) {
  if (name.find_first_of(",;\"\t\r\n") == std::string::npos) return name;
  return absl::StrCat("\"", absl::StrReplaceAll(name, {{"\"", "\"\""}}), "\"");
}

std::string FormatSummaryCsv(std::span<const FigureSummary> figures) {
  std::string csv = "method,figure,seeds,mean,low,high\n";
  for (const FigureSummary& figure : figures) {
    for (const auto& [method, statistic] : figure.statistics_by_method) {
      if (statistic.values.empty()) continue;
      const auto [low, high] = statistic.confidence_interval;
      const std::string interval = statistic.has_interval() ? absl::StrCat(low, ",", high) : ",";
      absl::StrAppend(&csv, method, ",", QuoteCsvCell(figure.name), ",", statistic.values.size(),
                      ",", statistic.mean, ",", interval, "\n");
    }
  }
  return csv;
}

std::string FormatRowsCsv(std::span<const Row> rows) {
  const std::set<std::string> names = GetFigureNames(rows);
  std::string csv = absl::StrCat(
      "method,seed,", absl::StrJoin(names | std::views::transform(QuoteCsvCell), ","), "\n");
  for (const auto& [method, seed, figures] : rows) {
    absl::StrAppend(&csv, method, ",", seed);
    for (const std::string& name : names) {
      csv += figures.contains(name) ? absl::StrFormat(",%.10g", figures.at(name)) : ",";
    }
    csv += '\n';
  }
  return csv;
}

// Returns the Figure objects of server/http/web/src/report.ts.
Json CreateFiguresJson(std::span<const FigureSummary> figures) {
  Json json = Json::array();
  for (const FigureSummary& figure : figures) {
    Json summaries = Json::array();
    for (const auto& [method, statistic] : figure.statistics_by_method) {
      summaries.push_back(FormatSeedStatistic(statistic));
    }
    json.push_back({{"name", figure.name},
                    {"unit", figure.unit},
                    {"description", figure.description},
                    {"isTraining", IsTrainingFigure(figure.name)},
                    {"summaries", summaries}});
  }
  return json;
}

// Returns the Method objects of server/http/web/src/report.ts.
Json CreateMethodsJson(std::span<const MethodRuns> methods, std::span<const Row> run_rows) {
  Json json = Json::array();
  for (const MethodRuns& method : methods) {
    Json runs = Json::array();
    for (const Row& row : run_rows) {
      if (row.method == method.name) runs.push_back({{"seed", row.seed}, {"figures", row.figures}});
    }
    json.push_back({{"name", method.name},
                    {"config", ToJson(method.runs.front().run.config())},
                    {"runs", runs}});
  }
  return json;
}

// Returns a self-contained page. `data` is the Report object of server/http/web/src/report.ts.
std::string RenderHtml(const Json& data) {
  // Escaping "<" prevents the data from closing the script element that contains it.
  const std::string escaped_data = absl::StrReplaceAll(SerializeJson(data), {{"<", "\\u003c"}});
  return absl::StrReplaceAll(web::GetReportPage(), {{"REPORT_STYLE", web::GetStylesheet()},
                                                    {"REPORT_SCRIPT", web::GetReportScript()},
                                                    {"REPORT_DATA", escaped_data}});
}

}  // namespace

absl::StatusOr<ReportSummary> WriteReport(std::span<const MethodRuns> methods,
                                          const std::filesystem::path& output_directory) {
  const v1::Config& first_config = methods.front().runs.front().run.config();
  const ReportHooks hooks = GetReportHooks(first_config.task().name());
  TaskReport task_report;
  if (hooks.create_report != nullptr) {
    ABSL_ASSIGN_OR_RETURN(task_report, hooks.create_report(methods));
  }
  ABSL_ASSIGN_OR_RETURN(const ExpertReturns expert_returns, MeasureExpertReturns(methods));
  std::vector<Json> charts = CreateLearningCurves(methods, hooks, expert_returns);
  charts.append_range(task_report.charts);

  std::vector<Row> run_rows;
  std::vector<Row> version_rows;
  for (const MethodRuns& method : methods) {
    for (const FinishedRun& run : method.runs) {
      const v1::Config& config = run.run.config();
      run_rows.emplace_back(method.name, config.seed(), GetRunFigures(run, hooks));
      run_rows.back().figures.merge(task_report.figures_by_run[config.name()]);
      if (expert_returns.by_seed.contains(config.seed())) {
        run_rows.back().figures["expert_return"] = expert_returns.by_seed.at(config.seed());
      }
      for (const ReportFigures& figures : GetVersionFigures(run, hooks)) {
        version_rows.emplace_back(method.name, config.seed(), figures);
      }
    }
  }

  const std::vector<FigureSummary> figures = SummarizeFigures(methods, run_rows, hooks);
  ReportSummary summary{.html_path = output_directory / "report.html",
                        .statistics = CreateStatisticsJson(figures),
                        .table = CreateSummaryTable(methods, figures),
                        .note = DescribeIntervals(methods.front().runs.size())};
  const Json report = {{"intervalNote", summary.note},
                       {"expertNote", expert_returns.note},
                       {"methods", CreateMethodsJson(methods, run_rows)},
                       {"figures", CreateFiguresJson(figures)},
                       {"charts", charts}};
  ABSL_RETURN_IF_ERROR(ReplaceFile(summary.html_path, RenderHtml(report)));
  ABSL_RETURN_IF_ERROR(ReplaceFile(output_directory / "summary.csv", FormatSummaryCsv(figures)));
  ABSL_RETURN_IF_ERROR(ReplaceFile(output_directory / "runs.csv", FormatRowsCsv(run_rows)));
  ABSL_RETURN_IF_ERROR(ReplaceFile(output_directory / "curves.csv", FormatRowsCsv(version_rows)));
  return summary;
}

}  // namespace daggerfleet::cli
