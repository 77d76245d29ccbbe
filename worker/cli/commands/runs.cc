// daggerfleet runs

#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"
#include "daggerfleet/worker/tasks/registry.h"

namespace daggerfleet::cli {
namespace {

std::string FormatMethod(const v1::Config& config) {
  return absl::AsciiStrToLower(v1::Config::Method_Name(config.method()));
}

// The version number 0 means that there is no such version.
std::string FormatVersion(int64_t number) { return number > 0 ? absl::StrCat(number) : "-"; }

Json RunToJson(const v1::Run& run) {
  Json json = {{"name", run.config().name()}, {"id", run.id()}};
  json.update(RunStatusToJson(run.status()));
  json["retractions"] = ToJson(run)["retractions"];
  json["config"] = ToJson(run.config());
  if (run.has_spaces()) json["spaces"] = ToJson(run.spaces());
  return json;
}

absl::Status PrintRun(const Flags& flags, const v1::Run& run) {
  const v1::RunStatus& status = run.status();
  TextTable table = {
      {"run", run.config().name()},
      {"method", FormatMethod(run.config())},
      {"phase", FormatPhase(status) + (status.reason().empty() ? "" : ": " + status.reason())},
      {"labels",
       absl::StrFormat("%s, in %d steps and %.1f s", FormatLabelCount(run.config(), status),
                       status.steps(), status.seconds())},
      {"round", absl::StrFormat("%d, with beta %s", status.round(), FormatNumber(status.beta()))},
      {"workers", absl::StrCat(status.workers())},
      {"versions",
       absl::StrFormat("latest %s, best %s, stable %s", FormatVersion(status.versions()),
                       FormatVersion(status.best()), FormatVersion(status.stable()))},
      {"loss", FormatNumber(status.loss(), status.has_loss())},
      {"regret", FormatNumber(status.regret(), status.has_regret())},
      {"return", status.has_evaluation() ? FormatScore(status.evaluation()) : "-"},
      {"doubt", FormatThresholds(status.thresholds())}};
  table.append_range(FormatSuccess(status.evaluation()));
  if (!status.waiting_reason().empty()) table.push_back({"waiting", status.waiting_reason()});
  if (status.damaged_batches() > 0) {
    table.push_back({"damaged", absl::StrCat(status.damaged_batches(),
                                             " batches are corrupt, and are left out")});
  }
  for (const v1::Retraction& retraction : run.retractions())
    table.push_back({"retracted", FormatRetraction(retraction)});
  if (!status.worker_error().empty()) table.push_back({"error", status.worker_error()});
  if (status.refused_batches() > 0)
    table.push_back({"refused", absl::StrCat(status.refused_batches(), " batches")});
  if (status.lost_batches() > 0) {
    table.push_back(
        {"lost", absl::StrCat(status.lost_batches(), " acked batches, in a restore from backup")});
  }
  return PrintResult(flags, RunToJson(run), table);
}

// With --data, the server stops when the command exits, so this waits for training that needs no
// worker.
absl::Status PrintChangedRun(const Flags& flags, const Client& client, v1::Run run) {
  if (!flags.data_directory.empty()) {
    ABSL_ASSIGN_OR_RETURN(run, client.GetRun(run.config().name()));
    if (run.status().phase() == v1::RunStatus::CONSOLIDATING && !run.status().paused()) {
      ABSL_ASSIGN_OR_RETURN(*run.mutable_status(), client.Wait(run));
    }
  }
  return PrintRun(flags, run);
}

}  // namespace

absl::Status CreateRun(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(v1::Config config, LoadConfigFromFlags(flags));
  if (!flags.run_name.empty()) config.set_name(flags.run_name);
  ABSL_ASSIGN_OR_RETURN(const Actor actor, MakeActor(config.task()));
  return RunWithClient(flags, [&](const Client& client) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(
        const v1::Run run,
        CreateRunFromFlags(flags, client, config, actor.environment->spaces(), flags.exist_ok));
    return PrintRun(flags, run);
  });
}

absl::Status ListRuns(const Flags& flags) {
  return RunWithClient(flags, [&](const Client& client) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::ListRunsResponse response, client.ListRuns());
    Json runs = Json::array();
    TextTable table = {
        {"NAME", "METHOD", "PHASE", "LABELS", "VERSIONS", "WORKERS", "RETURN", "SUCCESS"}};
    for (const v1::Run& run : response.runs()) {
      const v1::RunStatus& status = run.status();
      runs.push_back(RunToJson(run));
      table.push_back({run.config().name(), FormatMethod(run.config()), FormatPhase(status),
                       FormatLabelCount(run.config(), status), absl::StrCat(status.versions()),
                       absl::StrCat(status.workers()),
                       FormatNumber(status.evaluation().mean_return(), status.has_evaluation()),
                       FormatSuccessRate(status.evaluation())});
    }
    if (runs.empty())
      table = {{"No runs yet. Create one with `daggerfleet runs create CONFIG.yaml`."}};
    return PrintResult(flags, {{"runs", runs}}, table);
  });
}

absl::Status ShowRun(const Flags& flags) {
  return RunOnNamedRun(flags,
                       [&](const Client&, const v1::Run& run) { return PrintRun(flags, run); });
}

absl::Status ControlRun(const Flags& flags, v1::ControlRunRequest::Action action) {
  return RunOnNamedRun(flags, [&](const Client& client, const v1::Run& run) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::Run updated_run, client.Control(run, action));
    return PrintRun(flags, updated_run);
  });
}

absl::Status UpdateRun(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const std::string settings, ConvertSettingsToYaml(flags.settings));
  return RunOnNamedRun(flags, [&](const Client& client, const v1::Run& run) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(v1::Run updated_run, client.UpdateRun(run, settings));
    return PrintChangedRun(flags, client, std::move(updated_run));
  });
}

absl::Status ForkRun(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const std::string settings, ConvertSettingsToYaml(flags.settings));
  return RunOnNamedRun(flags, [&](const Client& client, const v1::Run& source) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(v1::Run fork, client.ForkRun(source, flags.fork_name, settings));
    return PrintChangedRun(flags, client, std::move(fork));
  });
}

absl::Status DeleteRun(const Flags& flags) {
  return RunOnNamedRun(flags, [&](const Client& client, const v1::Run& run) -> absl::Status {
    ABSL_RETURN_IF_ERROR(client.Delete(run));
    return PrintResult(
        flags, {{"deleted", flags.run_name}},
        {{absl::StrFormat("Deleted run '%s', with its %d labels and %d versions.", flags.run_name,
                          run.status().labels(), run.status().versions())}});
  });
}

}  // namespace daggerfleet::cli
