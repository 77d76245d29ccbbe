// daggerfleet train

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/interrupt.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"
#include "daggerfleet/worker/cli/local/local_server.h"
#include "daggerfleet/worker/cli/output/progress_line.h"
#include "daggerfleet/worker/tasks/registry.h"
#include "google/protobuf/util/message_differencer.h"

namespace daggerfleet::cli {
namespace {

constexpr char kDefaultDataDirectory[] = "daggerfleet-data";
// The dashboard polls once a second, and must receive the run's last status before the server
// exits.
constexpr absl::Duration kDashboardShutdownDelay = absl::Milliseconds(2500);

// A run's name may contain path syntax such as "../". If it is not a safe file name, uses the run's
// id.
std::string GetPolicyFileName(const v1::Run& run) {
  const std::string& name = run.config().name();
  const bool is_safe = std::ranges::all_of(
      name, [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; });
  return (is_safe ? name : run.id()) + ".onnx";
}

// Adds the policy's path to the URL's fragment, so that the page can show it when the run finishes.
std::string MakeOperatorUrl(std::string dashboard_url, const std::string& policy_path) {
  std::error_code ignored;
  dashboard_url += "&policy=";
  for (const char c : std::filesystem::absolute(policy_path, ignored).string()) {
    if (absl::ascii_isalnum(c) || std::string_view("-_./").contains(c)) {
      dashboard_url += c;
    } else {
      absl::StrAppendFormat(&dashboard_url, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return dashboard_url;
}

// Whether two configs describe the same experiment, so that one may continue on the other's data.
bool CollectsSameData(const v1::Config& a, const v1::Config& b) {
  return a.method() == b.method() && a.seed() == b.seed() && a.sync() == b.sync() &&
         google::protobuf::util::MessageDifferencer::Equals(a.task(), b.task());
}

// Creates or resumes the run. One that has another budget or model is updated, and keeps its data.
absl::StatusOr<v1::Run> OpenRun(const Flags& flags, const Client& client, const v1::Config& config,
                                const v1::Spaces& spaces) {
  absl::StatusOr<v1::Run> run =
      CreateRunFromFlags(flags, client, config, spaces, /*exist_ok=*/true);
  if (!absl::IsAlreadyExists(run.status())) return run;
  ABSL_ASSIGN_OR_RETURN(const v1::Run existing, client.GetRun(config.name()));
  if (!CollectsSameData(existing.config(), config)) return run;
  // Unset keys are null in this JSON, which restores their defaults.
  ABSL_RETURN_IF_ERROR(client.UpdateRun(existing, SerializeJson(ToJson(config))).status());
  return CreateRunFromFlags(flags, client, config, spaces, /*exist_ok=*/true);
}

absl::StatusOr<v1::RunStatus> RunWithProgress(const Flags::Train& flags, const LocalServer& server,
                                              const v1::Run& run, const std::stop_token& stop) {
  ProgressLine progress(run.config());
  return RunUntilFinished(server, run,
                          {.count = flags.worker_count, .teleoperated = flags.teleoperated}, stop,
                          [&](const v1::RunStatus& status) { progress.UpdateStatus(status); });
}

void PrintSummary(const Flags& flags, const v1::Run& run, const v1::RunStatus& status,
                  const std::string& policy_path) {
  if (flags.json) {
    Json json = {{"run", run.config().name()}, {"policy", policy_path}};
    json.update(RunStatusToJson(status));
    json.erase("workers");
    PrintJson(json);
    return;
  }
  std::cout << absl::StrFormat("Run '%s' finished in %.1f s: %s.\n", run.config().name(),
                               status.seconds(), status.reason());
  std::cout << FormatTable({
      {"", "labels", absl::StrFormat("%d, in %d steps", status.labels(), status.steps())},
      {"", "versions", absl::StrFormat("%d; the best is %d", status.versions(), status.best())},
      {"", "return", status.has_evaluation() ? FormatScore(status.evaluation()) : "not evaluated"},
      {"", "doubt", FormatThresholds(status.thresholds())},
      {"", "policy", policy_path},
  });
  std::cout << absl::StrFormat(
      "The policy is an ONNX model that maps `observation` to `action` and `doubt`. To evaluate "
      "it:\n"
      "  daggerfleet eval %s --policy %s\n",
      QuoteForShell(flags.config_path), QuoteForShell(policy_path));
}

}  // namespace

absl::Status TrainPolicy(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const v1::Config config, LoadConfigFromFlags(flags));
  const bool teleoperated = flags.train.teleoperated;
  if (teleoperated && (config.method() != v1::Config::HG || config.sync())) {
    return InvalidArgument("--operator: requires `method: hg` and `sync: false`");
  }
  ABSL_ASSIGN_OR_RETURN(const Actor actor, MakeActor(config.task()));
  if (!config.has_labels() && !config.has_steps() && !config.has_seconds() &&
      !config.has_target_return() && !config.has_target_success()) {
    return InvalidArgument(
        "labels: expected a budget (or steps, seconds, target_return or target_success), got none");
  }
  const std::string data_directory =
      flags.data_directory.empty() ? kDefaultDataDirectory : flags.data_directory;
  const std::stop_token stop = StopOnInterrupt();
  ABSL_ASSIGN_OR_RETURN(
      const LocalServer server,
      LocalServer::Start(data_directory, {.role = teleoperated ? "admin" : "read"}));
  const absl::StatusOr<v1::Run> run =
      OpenRun(flags, server.client, config, actor.environment->spaces());
  if (absl::IsAlreadyExists(run.status())) {
    return absl::AlreadyExistsError(
        absl::StrCat(run.status().message(), " (--set name=NAME) or data directory (--data DIR)"));
  }
  ABSL_RETURN_IF_ERROR(run.status());
  if (run->status().steps() > 0) {
    std::cerr << absl::StrFormat("Resuming run '%s' in %s, which has %d labels.\n", config.name(),
                                 data_directory, run->status().labels());
  }
  const std::string policy_path =
      flags.output_path.empty()
          ? (std::filesystem::path(data_directory) / GetPolicyFileName(*run)).string()
          : flags.output_path;
  std::cerr << (teleoperated
                    ? "Open this, and drive: " + MakeOperatorUrl(server.dashboard_url, policy_path)
                    : "Dashboard: " + server.dashboard_url)
            << '\n';

  const absl::StatusOr<v1::RunStatus> status = RunWithProgress(flags.train, server, *run, stop);
  if (absl::IsCancelled(status.status())) {
    ABSL_ASSIGN_OR_RETURN(const v1::Run interrupted_run, server.client.GetRun(config.name()));
    return absl::CancelledError(
        absl::StrFormat("interrupted with %d labels stored in %s; the same command resumes",
                        interrupted_run.status().labels(), data_directory));
  }
  const absl::Cleanup wait_for_dashboard = [teleoperated] {
    std::cout << std::flush;
    if (teleoperated) absl::SleepFor(kDashboardShutdownDelay);
  };
  ABSL_RETURN_IF_ERROR(status.status());

  ABSL_ASSIGN_OR_RETURN(const Policy policy, server.client.GetPolicy(*run));
  ABSL_RETURN_IF_ERROR(policy.Save(policy_path));
  PrintSummary(flags, *run, *status, policy_path);
  return absl::OkStatus();
}

}  // namespace daggerfleet::cli
