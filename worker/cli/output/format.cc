#include "daggerfleet/worker/cli/output/format.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"

namespace daggerfleet::cli {
namespace {

constexpr size_t kColumnGap = 2;
constexpr size_t kMaxListedEpisodes = 5;

// Returns the names that the dashboard shows, or the count if there are many.
std::string FormatEpisodes(std::span<const int64_t> ids) {
  if (ids.size() > kMaxListedEpisodes) return absl::StrCat(ids.size(), " episodes");
  return absl::StrCat(
      ids.size() == 1 ? "episode " : "episodes ",
      absl::StrJoin(ids, ",", [](std::string* text, int64_t id) { *text += FormatEpisodeId(id); }));
}

std::string FormatCalibration(const v1::Calibration& calibration) {
  std::string text =
      calibration.has_threshold()
          ? absl::StrFormat("threshold %s detects %g%% of failures %d steps ahead",
                            FormatNumber(calibration.threshold()),
                            100 - 100 * calibration.miss_rate(), calibration.lead_steps())
          : absl::StrCat("not calibrated", calibration.note().empty() ? "" : ": ",
                         calibration.note());
  if (calibration.has_false_alarm_rate()) {
    absl::StrAppendFormat(&text, ", with false alarms in %.0f%% of successful episodes",
                          100 * calibration.false_alarm_rate());
  }
  return text;
}

}  // namespace

std::string FormatTable(const TextTable& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line.append(row[i]).append(widths[i] + kColumnGap - row[i].size(), ' ');
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string FormatNumber(double value, bool has_value) {
  if (!has_value) return "-";
  return std::abs(value) >= 1e4 ? absl::StrFormat("%.0f", value) : absl::StrFormat("%.4g", value);
}

std::string FormatLabelCount(const v1::Config& config, const v1::RunStatus& status) {
  return config.has_labels() ? absl::StrCat(status.labels(), "/", config.labels())
                             : absl::StrCat(status.labels());
}

std::string FormatPhase(const v1::RunStatus& status) {
  return status.paused() ? "paused"
                         : absl::AsciiStrToLower(v1::RunStatus::Phase_Name(status.phase()));
}

std::string FormatScore(const v1::Score& score) {
  std::string text =
      absl::StrFormat("%s ± %.2g over %d episodes, %d failed", FormatNumber(score.mean_return()),
                      score.return_error(), score.episodes(), score.failures());
  const char* separator = "; episode means: ";
  for (const auto& [name, value] : std::map(score.metrics().begin(), score.metrics().end())) {
    absl::StrAppend(&text, std::exchange(separator, ", "), name, " ", FormatNumber(value));
  }
  return text;
}

std::string FormatSuccessRate(const v1::Score& score) {
  return score.has_success_rate() ? absl::StrFormat("%.0f%%", 100 * score.success_rate()) : "-";
}

TextTable FormatSuccess(const v1::Score& score) {
  const auto describe = [](const v1::Score& part) {
    if (part.success_interval_size() != 2) return "return " + FormatScore(part);
    return absl::StrFormat("%s (95%% interval: %.0f%% to %.0f%%)", FormatSuccessRate(part),
                           100 * part.success_interval(0), 100 * part.success_interval(1));
  };
  TextTable rows;
  if (score.has_success_rate()) rows.push_back({"success", describe(score)});
  for (const auto& [task, part] : std::map(score.by_task().begin(), score.by_task().end())) {
    rows.push_back({"task", absl::StrCat(EscapeText(task), ": ", describe(part))});
  }
  return rows;
}

std::string FormatEpisodeId(int64_t id) {
  return absl::StrCat(id >> 32, ".", static_cast<uint32_t>(id));
}

std::string EscapeText(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped += absl::ascii_iscntrl(c) ? absl::CHexEscape({&c, 1}) : std::string(1, c);
  }
  return escaped;
}

std::string FormatLocalTime(double unix_seconds) {
  return absl::FormatTime("%FT%T%Ez", absl::UnixEpoch() + absl::Seconds(unix_seconds),
                          absl::LocalTimeZone());
}

std::string FormatThresholds(const v1::Thresholds& thresholds) {
  std::string text = FormatCalibration(thresholds.calibration());
  if (thresholds.has_tau()) {
    absl::StrAppendFormat(&text, "; tau is %s, from %d takeovers", FormatNumber(thresholds.tau()),
                          thresholds.takeovers());
  }
  if (thresholds.has_gate())
    absl::StrAppend(&text, "; the gate threshold is ", FormatNumber(thresholds.gate()));
  return text;
}

std::string FormatRetraction(const v1::Retraction& retraction) {
  std::string text = absl::StrFormat("#%d: %d labels in %d steps", retraction.id(),
                                     retraction.labels(), retraction.steps());
  if (!retraction.worker().empty()) absl::StrAppend(&text, ", from worker ", retraction.worker());
  if (!retraction.episodes().empty())
    absl::StrAppend(&text, ", in ", FormatEpisodes(retraction.episodes()));
  if (retraction.has_since())
    absl::StrAppend(&text, ", since ", FormatLocalTime(retraction.since()));
  if (retraction.has_until())
    absl::StrAppend(&text, ", until ", FormatLocalTime(retraction.until()));
  if (retraction.purged()) text += ", purged";
  return text;
}

std::string QuoteForShell(std::string_view argument) {
  const bool is_safe = std::ranges::all_of(argument, [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-_./:=,").contains(c);
  });
  if (is_safe) return std::string(argument);
  return absl::StrCat("'", absl::StrReplaceAll(argument, {{"'", R"('\'')"}}), "'");
}

Json ScoreToJson(const v1::Score& score) {
  if (score.episodes() == 0) return nullptr;
  Json json = ToJson(score);
  const Json metrics = json["metrics"];
  json.erase("metrics");
  for (const auto& metric : metrics.items()) json.emplace(metric.key(), Json(metric.value()));
  return json;
}

Json RunStatusToJson(const v1::RunStatus& status) {
  Json json = ToJson(status);
  json["evaluation"] = ScoreToJson(status.evaluation());
  json["tau"] = json["thresholds"]["tau"];
  return json;
}

}  // namespace daggerfleet::cli
