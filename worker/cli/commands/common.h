// Implements the flags that several commands share.

#ifndef DAGGERFLEET_WORKER_CLI_COMMANDS_COMMON_H_
#define DAGGERFLEET_WORKER_CLI_COMMANDS_COMMON_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "daggerfleet/client/cpp/client.h"
#include "daggerfleet/worker/cli/commands/flags.h"
#include "daggerfleet/worker/cli/output/format.h"

namespace daggerfleet::cli {

// Loads the config file, and applies --set and --seed.
absl::StatusOr<v1::Config> LoadConfigFromFlags(const Flags& flags);

// NotFound: `data_directory` contains no store.
absl::Status CheckStoreExists(const std::string& data_directory);

enum class StoreMode : uint8_t { kMustExist, kCreateIfMissing };

// Calls `body` with a client for --server or, with --data, for a local server that runs on that
// directory until `body` returns. `store_mode` applies only with --data.
absl::Status RunWithClient(const Flags& flags, absl::FunctionRef<absl::Status(const Client&)> body,
                           StoreMode store_mode = StoreMode::kMustExist);
// Like RunWithClient(), but also looks up the run `flags.run_name`.
absl::Status RunOnNamedRun(const Flags& flags,
                           absl::FunctionRef<absl::Status(const Client&, const v1::Run&)> body);

// Accepts an episode id, or the dashboard's name for it: its high and low 32 bits, joined by a dot.
absl::StatusOr<int64_t> ParseEpisodeId(std::string_view text);

// Creates the run, or with `exist_ok` opens it, and then applies --initial-policy.
absl::StatusOr<v1::Run> CreateRunFromFlags(const Flags& flags, const Client& client,
                                           const v1::Config& config, const v1::Spaces& spaces,
                                           bool exist_ok);

// Prints `json` with --json, and otherwise `table`. Always returns OK, so that a command can return
// its result.
absl::Status PrintResult(const Flags& flags, const Json& json, const TextTable& table);

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_COMMANDS_COMMON_H_
