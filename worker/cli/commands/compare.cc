// daggerfleet compare, and daggerfleet report

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <span>
#include <thread>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/interrupt.h"
#include "daggerfleet/core/util/resources.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"
#include "daggerfleet/worker/cli/local/local_server.h"
#include "daggerfleet/worker/cli/report/report.h"
#include "daggerfleet/worker/tasks/registry.h"

namespace daggerfleet::cli {
namespace {

constexpr int kDefaultEvaluationEpisodes = 50;
constexpr int kDefaultVersionEpisodes = 5;

// Returns --methods in lower case, without surrounding whitespace or duplicates.
std::vector<std::string> GetMethodNames(const Flags& flags) {
  std::vector<std::string> names;
  for (const std::string& argument : flags.compare.methods) {
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(argument));
    if (!std::ranges::contains(names, name)) names.push_back(name);
  }
  return names;
}

std::string GetRunName(const std::string& method, int64_t seed) {
  return absl::StrCat(method, "-", seed);
}

std::string GetDataDirectory(const Flags& flags) {
  return std::filesystem::path(flags.output_path) / "data";
}

// Derives the config of one run from the comparison's `config`.
absl::StatusOr<v1::Config> MakeRunConfig(v1::Config config, const std::string& method,
                                         int64_t seed) {
  ABSL_RETURN_IF_ERROR(MergeSetting("method=" + method, config));
  config.set_name(GetRunName(method, seed));
  config.set_seed(seed);
  config.set_sync(true);
  if (config.method() != v1::Config::ENSEMBLE) config.clear_gate();
  if (config.method() != v1::Config::DAGGER) config.clear_beta();
  // Each core executes one run, so that concurrent runs do not distort each other's times.
  if (!config.learner().has_threads()) config.mutable_learner()->set_threads(1);
  v1::Config::Evaluation& evaluation = *config.mutable_evaluation();
  if (!evaluation.has_episodes()) evaluation.set_episodes(kDefaultEvaluationEpisodes);
  if (!evaluation.has_version_episodes()) evaluation.set_version_episodes(kDefaultVersionEpisodes);
  return config;
}

// Executes as many runs at a time as there are cores. After an error, starts no further runs.
absl::Status ExecuteRuns(const LocalServer& server, std::span<const v1::Run> runs,
                         const std::stop_token& stop) {
  absl::Mutex mutex;  // Guards the three variables below.
  size_t started_count = 0;
  size_t finished_count = 0;
  absl::Status status;
  const auto take_next_run = [&]() -> const v1::Run* {
    const absl::MutexLock lock(mutex);
    return started_count < runs.size() && status.ok() ? &runs[started_count++] : nullptr;
  };
  const auto execute_runs = [&] {
    while (const v1::Run* run = take_next_run()) {
      const absl::StatusOr<v1::RunStatus> result =
          RunUntilFinished(server, *run, {}, stop, [](const v1::RunStatus&) {});
      const absl::MutexLock lock(mutex);
      status.Update(result.status());
      if (!result.ok()) continue;
      std::cerr << absl::StrFormat("%d of %d runs have finished: %s, with %d labels\n",
                                   ++finished_count, runs.size(), run->config().name(),
                                   result->labels());
    }
  };
  std::vector<std::jthread> threads(GetAvailableCores());
  for (std::jthread& thread : threads) thread = std::jthread(execute_runs);
  for (std::jthread& thread : threads) thread.join();
  return status;
}

absl::Status WriteAndPrintReport(const Flags& flags, const Client& client, int64_t first_seed) {
  std::vector<MethodRuns> methods;
  for (const std::string& name : GetMethodNames(flags)) {
    MethodRuns& method = methods.emplace_back(name);
    for (int64_t seed = first_seed; seed < first_seed + flags.compare.seed_count; ++seed) {
      ABSL_ASSIGN_OR_RETURN(const v1::Run run, client.GetRun(GetRunName(name, seed)));
      ABSL_ASSIGN_OR_RETURN(const auto versions, client.ListVersions(run));
      ABSL_ASSIGN_OR_RETURN(const Policy policy, client.GetPolicy(run));
      method.runs.push_back({run, versions, policy});
    }
  }
  ABSL_ASSIGN_OR_RETURN(const ReportSummary summary, WriteReport(methods, flags.output_path));
  const std::string html_path = summary.html_path;
  if (flags.json) {
    PrintJson({{"report", html_path}, {"methods", summary.statistics}, {"table", summary.table}});
  } else {
    std::cout << FormatTable(summary.table) << summary.note << " The charts are in " << html_path
              << ".\n";
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CompareMethods(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const v1::Config base_config, LoadConfigFromFlags(flags));
  ABSL_ASSIGN_OR_RETURN(const Actor actor, MakeActor(base_config.task()));
  if (!base_config.has_labels())
    return InvalidArgument("labels: expected a label budget for the comparison, got none");
  std::vector<v1::Config> configs;
  for (int i = 0; i < flags.compare.seed_count; ++i) {
    for (const std::string& method : GetMethodNames(flags)) {
      ABSL_ASSIGN_OR_RETURN(configs.emplace_back(),
                            MakeRunConfig(base_config, method, base_config.seed() + i));
    }
  }
  const std::stop_token stop = StopOnInterrupt();
  ABSL_ASSIGN_OR_RETURN(const LocalServer server, LocalServer::Start(GetDataDirectory(flags)));
  std::vector<v1::Run> runs;
  for (const v1::Config& config : configs) {
    ABSL_ASSIGN_OR_RETURN(
        runs.emplace_back(),
        server.client.CreateRun(config, actor.environment->spaces(), /*exist_ok=*/true));
  }
  const absl::Status status = ExecuteRuns(server, runs, stop);
  if (absl::IsCancelled(status))
    return absl::CancelledError("interrupted; the same command resumes");
  ABSL_RETURN_IF_ERROR(status);
  return WriteAndPrintReport(flags, server.client, base_config.seed());
}

absl::Status ReportComparison(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const LocalServer server, LocalServer::Start(GetDataDirectory(flags)));
  return WriteAndPrintReport(flags, server.client, flags.seed.value_or(0));
}

}  // namespace daggerfleet::cli
