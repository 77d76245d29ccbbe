// daggerfleet-worker: collects data for a run with a built-in task and its expert.

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/data/view.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/interrupt.h"
#include "daggerfleet/core/util/json.h"
#include "daggerfleet/core/util/program.h"
#include "daggerfleet/worker/rollout/rollout.h"
#include "daggerfleet/worker/tasks/registry.h"

namespace daggerfleet {
namespace {

// Short, so that a worker that is waiting for the server responds promptly to a stop request.
constexpr absl::Duration kConnectTimeout = absl::Milliseconds(500);
constexpr absl::Duration kRetryDelay = absl::Milliseconds(100);

struct Flags {
  std::string server_address = kDefaultAddress;
  std::string credentials_path;
  std::string run_name;
  std::string config_path;
  std::string task_name;
  int environment_count = 0;  // 0 selects the default.
  bool evaluates = true;      // Even with `method: hg`, because a built-in task is simulated.
  RolloutOptions rollout;
  int parent_pid = 0;
  bool json = false;
  bool quiet = false;
};

absl::StatusOr<v1::Run> GetOrCreateRun(const Client& client, const Flags& flags) {
  if (flags.config_path.empty()) return client.GetRun(flags.run_name);
  ABSL_ASSIGN_OR_RETURN(v1::Config config, LoadConfig(flags.config_path));
  if (!flags.run_name.empty()) config.set_name(flags.run_name);
  ABSL_ASSIGN_OR_RETURN(const Actor actor, MakeActor(config.task()));
  return client.CreateRun(config, actor.environment->spaces(), /*exist_ok=*/true);
}

// Retries GetOrCreateRun() until the server is reachable or a stop is requested.
absl::StatusOr<v1::Run> WaitForRun(const Client& client, const Flags& flags) {
  for (;; absl::SleepFor(kRetryDelay)) {
    absl::StatusOr<v1::Run> run = GetOrCreateRun(client, flags);
    if (!absl::IsUnavailable(run.status()) || flags.rollout.stop.stop_requested()) return run;
    LOG_EVERY_N_SEC(WARNING, 10) << "waiting: " << run.status().message();
  }
}

// By default, the label budget must allow each environment to finish a few episodes. Otherwise the
// learner would see only the first steps of episodes.
int64_t ChooseEnvironmentCount(const Flags& flags, const v1::Config& config) {
  constexpr int64_t kLabelsPerEnvironment = 4000;
  constexpr int64_t kMaxDefaultCount = 16;
  constexpr int64_t kCountWithoutBudget = 4;
  if (flags.environment_count > 0) return flags.environment_count;
  if (flags.rollout.operated) return 1;
  if (!config.has_labels()) return kCountWithoutBudget;
  return std::clamp<int64_t>(config.labels() / kLabelsPerEnvironment, 1, kMaxDefaultCount);
}

absl::Status RunWorker(Flags flags) {
  if (flags.run_name.empty() && flags.config_path.empty()) {
    return InvalidArgument("expected --run or --config");
  }
  flags.rollout.stop = StopOnInterrupt(flags.parent_pid);
  const Client client(flags.server_address, kConnectTimeout,
                      Credentials::Load(flags.credentials_path));
  ABSL_ASSIGN_OR_RETURN(v1::Run run, WaitForRun(client, flags));
  flags.rollout.evaluates = flags.evaluates;
  if (flags.rollout.operated) {
    // A built-in task is simulated, so the default safe action is harmless.
    FillControlDefaults(run.spaces().action(), *run.mutable_config()->mutable_controls());
  }

  v1::Config::Task task = run.config().task();
  if (!flags.task_name.empty()) task.set_name(flags.task_name);
  std::vector<Actor> actors(ChooseEnvironmentCount(flags, run.config()));
  for (Actor& actor : actors) {
    ABSL_ASSIGN_OR_RETURN(actor, MakeActor(task));
  }
  const std::string& run_name = run.config().name();
  LOG(INFO) << "collecting for run '" << run_name << "' with " << actors.size() << " environments";
  ABSL_ASSIGN_OR_RETURN(const Contribution contribution,
                        Rollout(client, run, actors, flags.rollout));
  if (flags.json) {
    PrintJson({{"run", run_name}, {"steps", contribution.steps}, {"labels", contribution.labels}});
  } else if (!flags.quiet) {
    std::cout << absl::StrFormat("Delivered %d steps with %d labels to run '%s'.\n",
                                 contribution.steps, contribution.labels, run_name);
  }
  return absl::OkStatus();
}

void DefineFlags(CLI::App& app, Flags& flags) {
  app.set_version_flag("--version", GetReleaseVersion());
  app.add_option("--server", flags.server_address,
                 "The server's address; the worker waits until it is reachable")
      ->type_name("HOST:PORT")
      ->envname("DAGGERFLEET_SERVER")
      ->capture_default_str();
  app.add_option("--credentials", flags.credentials_path,
                 "The credentials file for a server that uses TLS and tokens")
      ->type_name("FILE")
      ->envname(kCredentialsVariable);
  app.add_option("--run", flags.run_name, "The run to join")->type_name("NAME");
  app.add_option("--config", flags.config_path,
                 "Create the run from this config file if it does not exist")
      ->type_name("FILE");
  app.add_option("--task", flags.task_name, "The built-in task, instead of the config's task.name")
      ->type_name("NAME");
  app.add_option("--envs", flags.environment_count,
                 "The number of environments; the default depends on the label budget")
      ->check(CLI::Range(1, 4096));
  app.add_option("--follow", flags.rollout.follow,
                 "The policy version to run: latest, best or stable")
      ->capture_default_str();
  app.add_flag("!--no-evaluation", flags.evaluates,
               "Do not run evaluation episodes, in which the novice has no expert");
  app.add_flag("--operator", flags.rollout.operated,
               "Use a human operator at the dashboard as the expert");
  app.add_option("--outbox", flags.rollout.outbox,
                 "Keep steps in this directory until the server acks them")
      ->type_name("DIR");
  app.add_flag("--json", flags.json, "Print the result as JSON");
  app.add_flag("--quiet", flags.quiet, "Print only errors");
  app.add_option("--parent", flags.parent_pid, "Stop when the parent process with this id exits")
      ->group("");
}

int Main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Collects data for a run with a built-in task and its expert, until the run ends.",
               "daggerfleet-worker");
  DefineFlags(app, flags);
  CLI11_PARSE(app, argc, argv);
  // The server that the parent process started exits with it, so an orphaned outbox could never be
  // replayed. Keep the outbox in memory, unless the labels come from a human.
  if (flags.parent_pid != 0 && !flags.rollout.operated) flags.rollout.outbox = "";
  StartLogging(flags.quiet);
  return ReportExitStatus(app.get_name(), RunWorker(flags), flags.json);
}

}  // namespace
}  // namespace daggerfleet

int main(int argc, char** argv) { return daggerfleet::Main(argc, argv); }
