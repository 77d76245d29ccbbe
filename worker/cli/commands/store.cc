// daggerfleet backup, restore, check and repair

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"
#include "daggerfleet/worker/cli/local/child_process.h"

namespace daggerfleet::cli {
namespace {

// `report` is a v1::CheckResponse.
std::string FormatStoreContents(const Json& report) {
  const auto get_count = [&](const char* key) { return report.at(key).get<int64_t>(); };
  return absl::StrFormat("%d runs, with %d labels in %d steps and %d policies", get_count("runs"),
                         get_count("labels"), get_count("steps"), get_count("policies"));
}

// Appends a line for each description in `report[key]`.
void AppendDescriptions(const Json& report, const char* key, std::string_view label,
                        TextTable& table) {
  for (const std::string& description : report.value(key, std::vector<std::string>())) {
    table.push_back({absl::StrFormat("%s: %s", label, description)});
  }
}

// Returns `summary`, and then the damage in `report`.
TextTable FormatReport(const Json& report, const std::string& summary) {
  TextTable table = {{summary}};
  AppendDescriptions(report, "corrected", "Corrected", table);
  AppendDescriptions(report, "lost", "Lost", table);
  AppendDescriptions(report, "quarantined", "Quarantined", table);
  return table;
}

}  // namespace

absl::Status BackUpStore(const Flags& flags) {
  return RunWithClient(flags, [&](const Client& client) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const int64_t byte_count, client.Backup(flags.output_path));
    return PrintResult(
        flags, {{"backup", flags.output_path}, {"bytes", byte_count}},
        {{absl::StrFormat("Saved %.1f MB as %s.", static_cast<double>(byte_count) / 1e6,
                          flags.output_path)}});
  });
}

absl::Status RestoreStore(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const auto server,
                        ChildProcess::Start("daggerfleet-server", {"--data", flags.data_directory,
                                                                   "--restore", flags.input_path}));
  ABSL_ASSIGN_OR_RETURN(const Json report, server->ReadResult());
  TextTable table =
      FormatReport(report, absl::StrFormat("Restored and verified %s, in %s.",
                                           FormatStoreContents(report), flags.data_directory));
  if (const auto names = report.at("unverified_tokens").get<std::vector<std::string>>();
      !names.empty()) {
    table.push_back({absl::StrFormat("These tokens may have been revoked since the backup: %s.",
                                     absl::StrJoin(names, ", "))});
    table.push_back(
        {"Unless the server starts with its original secrets directory, they are disabled until "
         "`daggerfleet tokens enable`."});
  }
  return PrintResult(flags, report, table);
}

absl::Status CheckStore(const Flags& flags) {
  return RunWithClient(flags, [&](const Client& client) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::CheckResponse response, client.Check());
    if (response.newly_damaged() > 0) {
      return absl::DataLossError(
          absl::StrFormat("Corruption was found in %d more records. Quarantined: %s",
                          response.newly_damaged(), absl::StrJoin(response.quarantined(), "; ")));
    }
    const Json report = ToJson(response);
    const std::string summary =
        absl::StrFormat("The store is consistent: %s.", FormatStoreContents(report));
    return PrintResult(flags, report, FormatReport(report, summary));
  });
}

absl::Status RepairStore(const Flags& flags) {
  ABSL_RETURN_IF_ERROR(CheckStoreExists(flags.data_directory));
  ABSL_ASSIGN_OR_RETURN(
      const auto server,
      ChildProcess::Start("daggerfleet-server", {"--data", flags.data_directory, "--repair"}));
  ABSL_ASSIGN_OR_RETURN(const Json report, server->ReadResult());
  const auto original_directory = report.at("original").get<std::string>();
  TextTable table = FormatReport(
      report, absl::StrFormat("The store %s: %s.",
                              original_directory.empty() ? "needs no repair" : "was repaired",
                              FormatStoreContents(report)));
  if (!original_directory.empty()) {
    table.push_back({absl::StrFormat("The original is in %s. Delete it when you no longer need it.",
                                     original_directory)});
  }
  return PrintResult(flags, report, table);
}

}  // namespace daggerfleet::cli
