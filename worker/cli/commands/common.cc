#include "daggerfleet/worker/cli/commands/common.h"

#include <filesystem>
#include <iostream>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/worker/cli/local/local_server.h"

namespace daggerfleet::cli {

absl::StatusOr<v1::Config> LoadConfigFromFlags(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(v1::Config config, LoadConfig(flags.config_path, flags.settings));
  if (flags.seed) config.set_seed(*flags.seed);
  return config;
}

absl::Status CheckStoreExists(const std::string& data_directory) {
  std::error_code ignored;
  if (std::filesystem::exists(data_directory + "/store", ignored)) return absl::OkStatus();
  return absl::NotFoundError(absl::StrFormat("--data: %s contains no runs", data_directory));
}

absl::Status RunWithClient(const Flags& flags, absl::FunctionRef<absl::Status(const Client&)> body,
                           StoreMode store_mode) {
  if (flags.data_directory.empty()) {
    return body(Client(flags.server_address, absl::ZeroDuration(),
                       Credentials::Load(flags.credentials_path)));
  }
  if (store_mode == StoreMode::kMustExist) {
    ABSL_RETURN_IF_ERROR(CheckStoreExists(flags.data_directory));
  }
  ABSL_ASSIGN_OR_RETURN(const LocalServer server, LocalServer::Start(flags.data_directory));
  return body(server.client);
}

absl::Status RunOnNamedRun(const Flags& flags,
                           absl::FunctionRef<absl::Status(const Client&, const v1::Run&)> body) {
  return RunWithClient(flags, [&](const Client& client) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::Run run, client.GetRun(flags.run_name));
    return body(client, run);
  });
}

absl::StatusOr<int64_t> ParseEpisodeId(std::string_view text) {
  if (int64_t id = 0; absl::SimpleAtoi(text, &id)) return id;
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits('.', 1));
  int32_t origin = 0;
  uint32_t number = 0;
  if (absl::SimpleAtoi(parts.first, &origin) && origin >= 0 &&
      absl::SimpleAtoi(parts.second, &number)) {
    return (int64_t{origin} << 32) | number;
  }
  return InvalidArgument("episode: expected an episode id, or a name such as 3.17, got '%s'", text);
}

absl::StatusOr<v1::Run> CreateRunFromFlags(const Flags& flags, const Client& client,
                                           const v1::Config& config, const v1::Spaces& spaces,
                                           bool exist_ok) {
  if (flags.initial_policy_path.empty()) return client.CreateRun(config, spaces, exist_ok);
  ABSL_ASSIGN_OR_RETURN(const Policy policy, Policy::Load(flags.initial_policy_path));
  const bool is_new = absl::IsNotFound(client.GetRun(config.name()).status());
  ABSL_ASSIGN_OR_RETURN(const v1::Run run, client.CreateRun(config, spaces, exist_ok));
  if (const absl::Status status = client.SetInitialPolicy(run, policy).status(); !status.ok()) {
    // Otherwise the corrected command would find the name taken.
    if (is_new) client.Delete(run).IgnoreError();
    return PrefixError("--initial-policy", status);
  }
  return client.GetRun(config.name());  // Its model now comes from the file.
}

absl::Status PrintResult(const Flags& flags, const Json& json, const TextTable& table) {
  if (flags.json) {
    PrintJson(json);
  } else {
    std::cout << FormatTable(table) << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet::cli
