// daggerfleet data retract, and daggerfleet data purge

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"

namespace daggerfleet::cli {
namespace {

// A smaller number is more likely a year, or a date without dashes, than a Unix time.
constexpr double kMinUnixSeconds = 1e8;

// Returns seconds since the Unix epoch. A time without an offset is in the local time zone.
absl::StatusOr<double> ParseTimestamp(std::string_view flag_name, const std::string& text) {
  if (double seconds = 0; absl::SimpleAtod(text, &seconds) && seconds >= kMinUnixSeconds)
    return seconds;
  for (const char* format :
       {"%Y-%m-%d%ET%H:%M:%E*S%Ez", "%Y-%m-%d%ET%H:%M%Ez", "%Y-%m-%d%ET%H:%M:%E*S",
        "%Y-%m-%d%ET%H:%M", "%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
    if (absl::Time time; absl::ParseTime(format, text, absl::LocalTimeZone(), &time, nullptr)) {
      return absl::ToDoubleSeconds(time - absl::UnixEpoch());
    }
  }
  return InvalidArgument(
      "%s: expected a time such as 2027-01-31T14:05, or seconds since 1970, got '%s'", flag_name,
      text);
}

absl::StatusOr<v1::RetractRequest> MakeRetractRequest(const Flags::Retract& flags) {
  v1::RetractRequest request;
  request.set_dry_run(flags.dry_run);
  if (flags.undo_id) {
    request.set_undo(*flags.undo_id);
    return request;
  }
  v1::Retraction& retraction = *request.mutable_retraction();
  retraction.set_worker(flags.worker);
  for (const std::string& episode : flags.episodes) {
    ABSL_ASSIGN_OR_RETURN(const int64_t id, ParseEpisodeId(episode));
    retraction.add_episodes(id);
  }
  if (!flags.since.empty()) {
    ABSL_ASSIGN_OR_RETURN(const double since, ParseTimestamp("--since", flags.since));
    retraction.set_since(since);
  }
  if (!flags.until.empty()) {
    ABSL_ASSIGN_OR_RETURN(const double until, ParseTimestamp("--until", flags.until));
    retraction.set_until(until);
  }
  return request;
}

}  // namespace

absl::Status RetractData(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const v1::RetractRequest request, MakeRetractRequest(flags.retract));
  return RunOnNamedRun(flags, [&](const Client& client, const v1::Run& run) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::Retraction retraction, client.Retract(run, request));
    const bool is_undo = request.has_undo();
    const std::string description = FormatRetraction(retraction) + ".";
    if (request.dry_run()) {
      return PrintResult(flags, ToJson(retraction),
                         {{(is_undo ? "This would undo " : "This would retract ") + description}});
    }
    TextTable lines = {{(is_undo ? "Undid " : "Retracted ") + description}};
    // With --data, the server stops when this command exits, so wait for it to retrain.
    if (!flags.data_directory.empty() && run.status().phase() != v1::RunStatus::COLLECTING &&
        !run.status().paused()) {
      const absl::Status status = client.Wait(run).status();
      lines.push_back({status.ok() ? "A new policy was trained, and is now `best`."
                                   : std::string(status.message())});
    } else {
      lines.push_back({"The run retrains from scratch, and its next version becomes `best`."});
    }
    if (run.status().stable() != 0)
      lines.push_back({"`stable` is unchanged until you promote another version."});
    if (!is_undo) {
      lines.push_back({absl::StrFormat("To undo: daggerfleet data retract %s --undo %d",
                                       QuoteForShell(flags.run_name), retraction.id())});
    }
    return PrintResult(flags, ToJson(retraction), lines);
  });
}

absl::Status PurgeData(const Flags& flags) {
  return RunOnNamedRun(flags, [&](const Client& client, const v1::Run& run) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::PurgeDataResponse response, client.Purge(run));
    TextTable lines = {
        {absl::StrFormat("Erased %d steps, with %d labels. Earlier backups still have them.",
                         response.steps(), response.labels())}};
    if (!response.sharing_runs().empty()) {
      lines.push_back({absl::StrFormat(
          "These runs share the data, and keep those steps until you purge or delete them: %s.",
          absl::StrJoin(response.sharing_runs(), ", "))});
    }
    return PrintResult(flags, ToJson(response), lines);
  });
}

}  // namespace daggerfleet::cli
