// The parsed command line of `daggerfleet`. main.cc defines each flag and its help text.

#ifndef DAGGERFLEET_WORKER_CLI_COMMANDS_FLAGS_H_
#define DAGGERFLEET_WORKER_CLI_COMMANDS_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daggerfleet/core/policy/guard.h"
#include "daggerfleet/core/util/program.h"

namespace daggerfleet::cli {

// A flag that is absent, or that the selected command does not have, keeps its default.
struct Flags {
  // Shared by several commands.
  bool json = false;
  std::string server_address = kDefaultAddress;
  std::string credentials_path;
  std::string data_directory;
  std::string config_path;
  std::vector<std::string> settings;  // Each is KEY=VALUE.
  std::optional<int64_t> seed;
  std::string run_name;
  std::string input_path;
  std::string output_path;
  bool exist_ok = false;
  std::string initial_policy_path;
  std::string fork_name;

  struct Train {
    int worker_count = 1;
    bool teleoperated = false;
  } train;

  int dashboard_port = 0;

  struct Eval {
    std::string policy;  // A path, or "expert".
    int episode_count = 20;
    bool list_episodes = false;
    std::string video_path;
    std::vector<std::string> fallbacks;  // Paths, or only "expert" or "stop".
    GuardOptions guard_options;
    std::optional<double> random_handover_rate;
  } eval;

  struct Compare {
    std::vector<std::string> methods = {"bc", "dagger", "ensemble", "hg"};
    int seed_count = 5;
  } compare;

  std::string policy_version = "best";

  // `data import` and `data export`.
  struct Transfer {
    std::vector<std::string>
        positionals;  // The run, unless --run is set; the file, unless --out is.
    std::vector<std::string> observation_columns;
    std::vector<std::string> label_columns;
    std::string label_type;
    std::string intervention_column;
  } transfer;

  // The filter of `episodes list`, or the changes of `episodes update`.
  struct Episodes {
    std::string episode;
    std::string outcome;  // "success", "failure", or to remove it "none".
    std::optional<std::string> task;
    std::vector<std::string> tags;
    bool clear_tags = false;
    std::string worker;
    int64_t offset = 0;
    int limit = 25;
  } episodes;

  struct Retract {
    std::string worker;
    std::vector<std::string> episodes;
    std::string since;
    std::string until;
    std::optional<int64_t> undo_id;
    bool dry_run = false;
  } retract;

  struct Token {
    std::string name;
    std::string role;
    std::vector<std::string> enabled_names;
  } token;
};

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_COMMANDS_FLAGS_H_
