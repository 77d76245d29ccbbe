#include "daggerfleet/client/cpp/csv/import_report.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace daggerfleet::csv {
namespace {

constexpr size_t kMaxListedNames = 20;

std::string FormatNames(const std::vector<std::string>& names) {
  std::string text = absl::StrJoin(names | std::views::take(kMaxListedNames), ", ");
  if (names.size() > kMaxListedNames) {
    absl::StrAppend(&text, " and ", names.size() - kMaxListedNames, " more");
  }
  std::ranges::replace_if(text, absl::ascii_iscntrl, ' ');  // A terminal would interpret them.
  return text;
}

}  // namespace

ImportReport MakeImportReport(const Importer& importer, const ImportCounts& counts) {
  const Header& header = importer.summary().header;
  ImportReport report{
      .format = header.is_driving_log ? "driving log" : "CSV",
      .counts = counts,
      .label_type = importer.spaces().action().kind() == v1::Field::BOX ? "numbers" : "classes",
      .ignored = header.ignored_columns};
  for (const std::string& name : header.columns | std::views::keys) {
    report.columns[name] = GetCsvNames(header, name);
  }
  if (header.is_driving_log) report.columns["observation"] = {std::string(header.names[0])};
  if (header.labels_only_interventions) {
    report.intervention = report.columns.at("expert_in_control").front();
    if (counts.label_count == 0) {
      report.warnings.emplace_back(
          "No step is an intervention. To label every step, pass --intervention none.");
    }
  }
  return report;
}

std::vector<std::string> FormatReport(const ImportReport& report) {
  std::vector<std::string> observation_names;
  std::vector<std::string> other_names;
  for (const auto& [name, csv_names] : report.columns) {
    if (name == "label") continue;
    (IsObservationColumn(name) ? observation_names : other_names).append_range(csv_names);
  }
  const ImportCounts& counts = report.counts;
  std::vector<std::string> lines = {
      report.repeated
          ? absl::StrFormat("This data was already imported into '%s', so nothing was added.",
                            report.run)
          : absl::StrFormat("Imported %d steps with %d labels in %d episodes into '%s', as %s.",
                            counts.step_count, counts.label_count, counts.episode_count, report.run,
                            report.source),
      "Format: " + report.format, "Observation: " + FormatNames(observation_names),
      absl::StrFormat("Labels: %s, as %s", FormatNames(report.columns.at("label")),
                      report.label_type)};
  if (!report.intervention.empty()) {
    absl::StrAppend(&lines.back(), ", only where ", FormatNames({report.intervention}), " is true");
  }
  if (!other_names.empty()) lines.push_back("Also read: " + FormatNames(other_names));
  if (!report.ignored.empty()) lines.push_back("Ignored columns: " + FormatNames(report.ignored));
  return lines;
}

Json ConvertReportToJson(const ImportReport& report) {
  return {{"run", report.run},
          {"steps", report.counts.step_count},
          {"labels", report.counts.label_count},
          {"episodes", report.counts.episode_count},
          {"source", report.source},
          {"repeated", report.repeated},
          {"ignored", report.ignored},
          {"format", report.format},
          {"columns", report.columns},
          {"label_type", report.label_type},
          {"intervention", report.intervention},
          {"warnings", report.warnings}};
}

}  // namespace daggerfleet::csv
