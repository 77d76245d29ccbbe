// Formats results as text and as JSON.

#ifndef DAGGERFLEET_WORKER_CLI_OUTPUT_FORMAT_H_
#define DAGGERFLEET_WORKER_CLI_OUTPUT_FORMAT_H_

#include <string>
#include <string_view>
#include <vector>

#include "daggerfleet/core/util/json.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet::cli {

// Rows of cells. Rows may differ in length.
using TextTable = std::vector<std::vector<std::string>>;

// Returns one line for each row, with the columns left-aligned.
std::string FormatTable(const TextTable& rows);
// Returns at least four significant digits, or "-" unless `has_value`.
std::string FormatNumber(double value, bool has_value = true);
// Returns the label count and, if the run has a label budget, "/BUDGET".
std::string FormatLabelCount(const v1::Config& config, const v1::RunStatus& status);
std::string FormatPhase(const v1::RunStatus& status);
std::string FormatScore(const v1::Score& score);
// Returns a percentage, or "-" if the episodes do not report success.
std::string FormatSuccessRate(const v1::Score& score);
// Returns a row "success" with the rate and its interval, if there is one, and a row for each task.
TextTable FormatSuccess(const v1::Score& score);
// Returns the name that the dashboard shows, such as "3.17".
std::string FormatEpisodeId(int64_t id);
// Returns `text` with control characters escaped, so that a terminal does not interpret them.
std::string EscapeText(std::string_view text);
std::string FormatLocalTime(double unix_seconds);
std::string FormatThresholds(const v1::Thresholds& thresholds);
std::string FormatRetraction(const v1::Retraction& retraction);
// Quotes `argument` for a POSIX shell, if it has special characters.
std::string QuoteForShell(std::string_view argument);

// Like ToJson(), but with the task's metrics as top-level keys. Null if the score has no episodes.
Json ScoreToJson(const v1::Score& score);
// Like ToJson(), but with `evaluation` from ScoreToJson(), and `tau` copied to the top level.
Json RunStatusToJson(const v1::RunStatus& status);

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_OUTPUT_FORMAT_H_
