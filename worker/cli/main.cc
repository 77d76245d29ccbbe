// The `daggerfleet` program: defines the command line, and dispatches to a command.
//
// Includes point one way: main.cc > commands > report > output, and commands > local.

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "daggerfleet/core/util/credentials.h"
#include "daggerfleet/core/util/program.h"
#include "daggerfleet/worker/cli/commands/commands.h"

namespace daggerfleet::cli {
namespace {

using CommandHandler = std::function<absl::Status(const Flags&)>;

constexpr char kJsonHelp[] = "Print the result as one JSON object";

// A CLI11 validator. An empty filter matches everything, so without this an unset shell variable
// would widen the scope of a retraction or a token.
std::string ValidateNotEmpty(const std::string& value) {
  return value.empty() ? "expected a value, got an empty string" : "";
}

// Adds a command that only has subcommands.
CLI::App& AddCommandGroup(CLI::App& parent, const std::string& name, const std::string& help) {
  return *parent.add_subcommand(name, help)->require_subcommand(1);
}

// Adds an option that takes a comma-separated list, and may be repeated.
template <typename T>
CLI::Option* AddListOption(CLI::App& command, const std::string& name, std::vector<T>& values,
                           const std::string& help) {
  return command.add_option(name, values, help)->delimiter(',')->allow_extra_args(false);
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", GetReleaseVersion());
    app_.require_subcommand(1);
    app_.add_flag("--json", flags_.json, kJsonHelp);
    AddTrainCommand();
    AddDashboardCommand();
    AddEvalCommand();
    AddCompareCommands();
    AddRunCommands(AddCommandGroup(app_, "runs", "Manage a server's runs"));
    AddPolicyCommands(AddCommandGroup(app_, "policies", "Manage a run's policy versions"));
    CLI::App& data = AddCommandGroup(app_, "data", "Manage a run's dataset");
    AddTransferCommands(data);
    AddRetractCommand(data);
    AddRunOptions(AddCommand(data, "purge",
                             "Erase the retracted and discarded steps from the disk, permanently",
                             PurgeData));
    AddEpisodeCommands(AddCommandGroup(app_, "episodes", "List and annotate a run's episodes"));
    AddStoreCommands();
    AddClusterCommands(AddCommandGroup(app_, "cluster", "Set up TLS and tokens"));
    AddTokenCommands(AddCommandGroup(app_, "tokens", "Manage access tokens"));
    AddOutboxCommands(AddCommandGroup(app_, "outbox",
                                      "Manage the unsent steps of this machine's stopped workers"));
  }

  // Returns the process's exit code.
  int ParseAndRun(int argc, char** argv) {
    CLI11_PARSE(app_, argc, argv);
    StartLogging(/*quiet=*/true);
    return ReportExitStatus(app_.get_name(), selected_handler_(flags_), flags_.json);
  }

 private:
  CLI::App& AddCommand(CLI::App& parent, const std::string& name, const std::string& help,
                       CommandHandler handler) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.add_flag("--json", flags_.json, kJsonHelp);
    command.callback([this, handler = std::move(handler)] { selected_handler_ = handler; });
    return command;
  }

  CLI::Option* AddSettingsOption(CLI::App& command, const std::string& help) {
    return command.add_option("--set", flags_.settings, help)
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }

  CLI::App& AddInitialPolicyOption(CLI::App& command) {
    command
        .add_option("--initial-policy", flags_.initial_policy_path,
                    "Start from the weights of this daggerfleet policy file")
        ->type_name("FILE");
    return command;
  }

  CLI::App& AddConfigOptions(CLI::App& command, const std::string& seed_help = "The run's seed") {
    command.add_option("config", flags_.config_path, "The config file, such as examples/road.yaml")
        ->type_name("FILE")
        ->required();
    AddSettingsOption(command, "Override a config key, such as model.members=3");
    command.add_option("--seed", flags_.seed, seed_help);
    return command;
  }

  CLI::App& AddServerOptions(CLI::App& command) {
    command.add_option("--server", flags_.server_address, "The server's address")
        ->type_name("HOST:PORT")
        ->envname("DAGGERFLEET_SERVER")
        ->capture_default_str();
    command
        .add_option("--credentials", flags_.credentials_path,
                    "The credentials file, for a server with TLS and tokens")
        ->type_name("FILE")
        ->envname(kCredentialsVariable);
    command
        .add_option("--data", flags_.data_directory,
                    "Open this data directory instead of connecting to a server")
        ->type_name("DIR");
    return command;
  }

  CLI::App& AddRunOptions(CLI::App& command) {
    command.add_option("run,--run", flags_.run_name, "The run's name")->required();
    return AddServerOptions(command);
  }

  CLI::App& AddComparisonOptions(CLI::App& command) {
    AddListOption(command, "--methods", flags_.compare.methods, "The methods to compare")
        ->capture_default_str();
    command.add_option("--seeds", flags_.compare.seed_count, "The number of runs of each method")
        ->check(CLI::Range(1, 1000))
        ->capture_default_str();
    command
        .add_option("--out", flags_.output_path,
                    "The directory for the runs and the report; repeat the command to resume")
        ->type_name("DIR")
        ->required();
    return command;
  }

  void AddTrainCommand() {
    CLI::App& train = AddConfigOptions(
        AddCommand(app_, "train", "Train on a built-in task, on this machine", TrainPolicy));
    train
        .add_option("--data", flags_.data_directory, "The data directory; default daggerfleet-data")
        ->type_name("DIR");
    train.add_option("--workers", flags_.train.worker_count, "The number of worker processes")
        ->check(CLI::Range(1, 1024))
        ->capture_default_str();
    train
        .add_option("--out", flags_.output_path,
                    "The policy file to write; by default, in the data directory")
        ->type_name("FILE");
    AddInitialPolicyOption(train).add_flag("--operator", flags_.train.teleoperated,
                                           "Act as the expert by teleoperation, in the browser");
  }

  void AddDashboardCommand() {
    CLI::App& dashboard =
        AddCommand(app_, "dashboard", "Serve the dashboard for a data directory", ServeDashboard);
    dashboard.add_option("--data", flags_.data_directory, "The data directory")
        ->type_name("DIR")
        ->required();
    dashboard
        .add_option("--port", flags_.dashboard_port, "The HTTP port; by default, any free port")
        ->check(CLI::Range(0, 65535));
  }

  void AddEvalCommand() {
    Flags::Eval& flags = flags_.eval;
    CLI::App& eval = AddConfigOptions(
        AddCommand(app_, "eval", "Evaluate a policy file on a built-in task", EvaluatePolicy),
        "The first episode's seed; default 0");
    eval.add_option("--policy", flags.policy, "An ONNX file, or `expert`")->required();
    eval.add_option("--episodes", flags.episode_count, "The number of episodes")
        ->check(CLI::Range(1, 1'000'000))
        ->capture_default_str();
    eval.add_flag("--each", flags.list_episodes,
                  "With --json, also list each episode, with its doubt at each step");
    eval.add_option("--video", flags.video_path,
                    "Record the first episode, with the doubt and the controller of each step")
        ->type_name("FILE.gif");
    CLI::Option* guard =
        eval.add_option("--guard", flags.fallbacks,
                        "The fallback for steps with high doubt: `expert`, `stop`, or ONNX files, "
                        "of which the one with the lowest doubt acts");
    CLI::Option* threshold =
        eval.add_option("--threshold", flags.guard_options.threshold,
                        "The guard's doubt threshold; by default, the one in the policy file")
            ->needs(guard);
    eval.add_option("--release", flags.guard_options.release,
                    "Return control to the policy below this fraction of the threshold")
        ->needs(guard)
        ->capture_default_str();
    eval.add_option("--random", flags.random_handover_rate,
                    "As a baseline, hand over this fraction of the steps at random")
        ->check(CLI::Range(0.0, 1.0))
        ->needs(guard)
        ->excludes(threshold);
  }

  void AddCompareCommands() {
    AddComparisonOptions(AddConfigOptions(
        AddCommand(app_, "compare", "Compare methods over several seeds", CompareMethods),
        "The first seed"));
    // Hidden from --help. The Python SDK's compare() executes the runs itself, and then calls this.
    CLI::App& report =
        *AddCommand(app_, "report", "Write the report of a finished comparison", ReportComparison)
             .group("");
    report.add_option("--seed", flags_.seed, "The first seed");
    AddComparisonOptions(report);
  }

  void AddRunCommands(CLI::App& runs) {
    CLI::App& create = AddServerOptions(AddConfigOptions(
        AddCommand(runs, "create", "Create a run for a built-in task", CreateRun)));
    create.add_option("--name", flags_.run_name,
                      "The run's name; by default, the config's `name` or its file name");
    AddInitialPolicyOption(create).add_flag("--exist-ok", flags_.exist_ok,
                                            "Succeed if the run exists with the same config");
    AddServerOptions(AddCommand(runs, "list", "List the runs", ListRuns));
    AddRunOptions(AddCommand(runs, "show", "Show a run's status", ShowRun));
    CLI::App& update = AddRunOptions(AddCommand(
        runs, "update", "Change a run's settings, keep its data, and reopen it if it has finished",
        UpdateRun));
    AddSettingsOption(update, "A new value, such as labels=4000; null restores the default")
        ->required();
    CLI::App& fork = AddRunOptions(
        AddCommand(runs, "fork", "Create a run that shares the data of another", ForkRun));
    fork.add_option("name", flags_.fork_name, "The new run's name")->required();
    AddSettingsOption(fork, "Override a config key of the source, such as model.members=3");
    const auto add_control_command = [&](const char* name, const char* help,
                                         v1::ControlRunRequest::Action action) {
      AddRunOptions(AddCommand(runs, name, help, std::bind_back(ControlRun, action)));
    };
    add_control_command("pause", "Suspend expert queries and training",
                        v1::ControlRunRequest::PAUSE);
    add_control_command("resume", "Resume a paused run, or retry a failed run",
                        v1::ControlRunRequest::RESUME);
    add_control_command("finish", "Stop collecting, and train the final version",
                        v1::ControlRunRequest::FINISH);
    AddRunOptions(
        AddCommand(runs, "delete", "Delete a run, with its data and versions", DeleteRun));
  }

  void AddPolicyCommands(CLI::App& policies) {
    AddRunOptions(AddCommand(policies, "list", "List a run's versions", ListPolicies));
    CLI::App& export_command = AddRunOptions(
        AddCommand(policies, "export", "Save a version as an ONNX file", ExportPolicy));
    export_command
        .add_option("version,--version", flags_.policy_version, "latest, best, stable or a number")
        ->capture_default_str();
    export_command.add_option("-o,--out", flags_.output_path, "The file to write")
        ->type_name("FILE")
        ->required();
    AddRunOptions(
        AddCommand(policies, "promote", "Point the alias `stable` at a version", PromotePolicy))
        .add_option("version,--version", flags_.policy_version,
                    "latest, best, a number, or `previous` to roll back")
        ->capture_default_str();
  }

  void AddTransferCommands(CLI::App& data) {
    Flags::Transfer& flags = flags_.transfer;
    CLI::App& import_command =
        AddCommand(data, "import", "Import a CSV file or a driving log, atomically", ImportData);
    CLI::App& export_command =
        AddCommand(data, "export", "Export a run's steps as CSV", ExportData);
    for (CLI::App* command : {&import_command, &export_command}) {
      AddServerOptions(*command)
          .add_option("run-and-file", flags.positionals)
          ->type_name("RUN FILE")
          ->expected(0, 2);
      command->add_option("--run", flags_.run_name, "The run's name, instead of RUN")
          ->type_name("NAME");
    }
    export_command.add_option("-o,--out", flags_.output_path, "The file to write, instead of FILE")
        ->type_name("FILE");
    AddListOption(import_command, "--observation", flags.observation_columns,
                  "The observation's columns, if their names are not recognized")
        ->type_name("A,B");
    AddListOption(import_command, "--label", flags.label_columns,
                  "The columns of the expert's action, if their names are not recognized")
        ->type_name("A,B");
    import_command
        .add_option(
            "--label-type", flags.label_type,
            "What the integer labels of a new run are; by default, classes if there are at most 64")
        ->check(CLI::IsMember({"classes", "numbers"}));
    import_command
        .add_option("--intervention", flags.intervention_column,
                    "The column that is true where the expert drove, or `none` to take every "
                    "action as a label")
        ->type_name("COLUMN");
    AddSettingsOption(import_command, "Set a config key, if the import creates the run");
  }

  void AddRetractCommand(CLI::App& data) {
    Flags::Retract& flags = flags_.retract;
    CLI::App& retract = AddRunOptions(AddCommand(
        data, "retract", "Remove the steps that match all filters, and retrain from scratch",
        RetractData));
    CLI::Option* undo =
        retract.add_option("--undo", flags.undo_id, "Restore the steps of this retraction")
            ->type_name("ID");
    retract
        .add_option("--worker", flags.worker,
                    "Filter by token, by source, or by its part before the colon")
        ->check(ValidateNotEmpty)
        ->excludes(undo);
    AddListOption(
        retract, "--episode", flags.episodes,
        "Filter by episode id, or by a name from the dashboard such as 3.17; may be repeated")
        ->excludes(undo);
    retract
        .add_option("--since", flags.since,
                    "The start of a time range, such as 2027-01-31T14:05 (local time)")
        ->type_name("TIME")
        ->check(ValidateNotEmpty)
        ->excludes(undo);
    retract.add_option("--until", flags.until, "The end of a time range")
        ->type_name("TIME")
        ->check(ValidateNotEmpty)
        ->excludes(undo);
    retract.add_flag("--dry-run", flags.dry_run, "Count the matching steps, and change nothing");
  }

  void AddEpisodeCommands(CLI::App& episodes) {
    Flags::Episodes& flags = flags_.episodes;
    CLI::App& list = AddRunOptions(AddCommand(
        episodes, "list", "List the episodes that match all filters, newest first", ListEpisodes));
    list.add_option("--outcome", flags.outcome, "Filter by outcome")
        ->check(CLI::IsMember({"success", "failure"}));
    list.add_option("--task", flags.task, "Filter by task");
    list.add_option("--tag", flags.tags, "Filter by tag; may be repeated")->allow_extra_args(false);
    list.add_option("--worker", flags.worker,
                    "Filter by token, by source, or by its part before the colon")
        ->check(ValidateNotEmpty);
    list.add_option("--offset", flags.offset, "The number of episodes to skip");
    list.add_option("--limit", flags.limit, "The maximum number of episodes")
        ->check(CLI::Range(1, 10'000))
        ->capture_default_str();

    CLI::App& update = AddRunOptions(
        AddCommand(episodes, "update", "Change an episode's outcome, task or tags", UpdateEpisode));
    update.add_option("episode", flags.episode, "The episode's id, or its name such as 3.17")
        ->required();
    update.add_option("--outcome", flags.outcome, "The new outcome")
        ->check(CLI::IsMember({"success", "failure", "none"}));
    update.add_option("--task", flags.task, "The new task");
    CLI::Option* tag = update
                           .add_option("--tag", flags.tags,
                                       "A tag; may be repeated. They replace the episode's tags")
                           ->allow_extra_args(false);
    update.add_flag("--clear-tags", flags.clear_tags, "Remove all tags")->excludes(tag);
  }

  void AddStoreCommands() {
    AddServerOptions(AddCommand(app_, "backup",
                                "Save all runs to one file, without stopping the server",
                                BackUpStore))
        .add_option("file,-o,--out", flags_.output_path, "The backup file to write")
        ->type_name("FILE")
        ->required();
    CLI::App& restore =
        AddCommand(app_, "restore", "Create a data directory from a backup", RestoreStore);
    restore.add_option("file", flags_.input_path, "The backup file")->type_name("FILE")->required();
    restore
        .add_option("--data", flags_.data_directory, "The destination, which must contain no runs")
        ->type_name("DIR")
        ->required();
    AddCommand(
        app_, "repair",
        "Salvage everything readable from a damaged data directory, while its server is stopped",
        RepairStore)
        .add_option("--data", flags_.data_directory, "The data directory")
        ->type_name("DIR")
        ->required();
    AddServerOptions(
        AddCommand(app_, "check", "Verify every checksum and counter in the store", CheckStore));
  }

  void AddClusterCommands(CLI::App& cluster) {
    CLI::App& init =
        AddCommand(cluster, "init", "Generate a TLS certificate, and admin, worker and read tokens",
                   InitCluster);
    init.add_option("directory", flags_.output_path, "The directory for the secrets")
        ->type_name("DIR")
        ->required();
    init.add_flag("--exist-ok", flags_.exist_ok,
                  "Succeed if the directory already has secrets, and keep them");
  }

  void AddTokenCommands(CLI::App& tokens) {
    CLI::App& create = AddServerOptions(AddCommand(
        tokens, "create", "Create a token, and save it as a credentials file", CreateToken));
    create.add_option("name", flags_.token.name, "The token's name")->required();
    create.add_option("--role", flags_.token.role, "The token's role")
        ->check(CLI::IsMember({"read", "operator", "worker", "admin"}, CLI::ignore_case))
        ->required();
    create.add_option("--run", flags_.run_name, "Restrict the token to this run")
        ->type_name("NAME")
        ->check(ValidateNotEmpty);
    create.add_option("-o,--out", flags_.output_path, "The credentials file to write")
        ->type_name("FILE")
        ->required();
    AddServerOptions(AddCommand(tokens, "list", "List the tokens", ListTokens));
    AddServerOptions(
        AddCommand(tokens, "enable", "Enable tokens that a restore disabled", EnableTokens))
        .add_option("names", flags_.token.enabled_names, "The tokens' names")
        ->required();
    AddServerOptions(
        AddCommand(tokens, "revoke", "Revoke a token, and close its streams", RevokeToken))
        .add_option("name", flags_.token.name, "The token's name")
        ->required();
  }

  void AddOutboxCommands(CLI::App& outbox) {
    CLI::App& list =
        AddCommand(outbox, "list", "List the pending and the refused steps", ListOutbox);
    CLI::App& send = AddServerOptions(
        AddCommand(outbox, "send", "Send the pending steps to the server", SendOutbox));
    send.add_option("--into", flags_.run_name,
                    "Send all steps to this run, for when their own run no longer exists")
        ->type_name("RUN");
    for (CLI::App* command : {&list, &send}) {
      command
          ->add_option("directory", flags_.input_path,
                       "The outbox directory; by default, the one that workers use")
          ->type_name("DIR");
    }
  }

  CLI::App app_{"Interactive imitation learning, from one machine to a fleet.", "daggerfleet"};
  Flags flags_;
  CommandHandler selected_handler_;
};

}  // namespace
}  // namespace daggerfleet::cli

int main(int argc, char** argv) { return daggerfleet::cli::CommandLine().ParseAndRun(argc, argv); }
