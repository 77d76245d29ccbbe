// The entry point of daggerfleet-server.

#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <iostream>
#include <stop_token>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/synchronization/notification.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/interrupt.h"
#include "daggerfleet/core/util/json.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/core/util/program.h"
#include "daggerfleet/core/util/resources.h"
#include "daggerfleet/server/auth/token_store.h"
#include "daggerfleet/server/server.h"
#include "daggerfleet/server/store/backup.h"
#include "daggerfleet/server/store/check.h"
#include "daggerfleet/server/store/repair.h"

namespace daggerfleet {
namespace {

struct Flags {
  ServerOptions server{.listen_address = kDefaultAddress,
                       .max_memory_bytes = GetAvailableMemory() / 2};
  std::filesystem::path data_directory;
  std::filesystem::path secrets_directory;
  std::string log_format = "text";
  bool json = false;
  bool quiet = false;

  // Hidden flags, for programs that start a server as a child process.
  int parent_pid = 0;
  std::string link_role;
  std::filesystem::path backup_path;
  bool repair = false;
  bool temporary = false;
};

// The secrets of tokens that are never stored, and so expire with this process. Each is empty
// unless its flag is given.
struct EphemeralSecrets {
  std::string parent;
  std::string dashboard_link;
};

void DefineFlags(CLI::App& app, Flags& flags) {
  app.set_version_flag("--version", GetReleaseVersion());
  app.add_option("--data", flags.data_directory,
                 "The directory that holds all runs; created if it does not exist")
      ->type_name("DIR")
      ->envname("DAGGERFLEET_DATA")
      ->required();
  app.add_option("--listen", flags.server.listen_address,
                 "The gRPC address; port 0 selects a free port")
      ->type_name("HOST:PORT")
      ->envname("DAGGERFLEET_LISTEN")
      ->capture_default_str();
  CLI::Option* secrets_option =
      app.add_option("--secrets", flags.secrets_directory,
                     "Require TLS and tokens, using a directory from `daggerfleet cluster init`")
          ->type_name("DIR");
  app.add_flag("--insecure", flags.server.allow_insecure,
               "Without --secrets: admit every user, and allow addresses other than loopback")
      ->excludes(secrets_option);
  app.add_option("--dashboard", flags.server.dashboard_address,
                 "Serve the dashboard at this address")
      ->type_name("HOST:PORT");
  app.add_option("--metrics", flags.server.metrics_address,
                 "Serve /metrics, /healthz and /readyz at this address")
      ->type_name("HOST:PORT");
  app.add_option("--memory", flags.server.max_memory_bytes,
                 "The memory limit for labels, such as 2GB; the excess is read from disk. Default: "
                 "half of the available memory")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE")
      ->envname("DAGGERFLEET_MEMORY");
  app.add_option("--max-streams", flags.server.max_streams,
                 "The limit on concurrent streams, such as those of workers and watchers")
      ->check(CLI::PositiveNumber.description(""))
      ->capture_default_str();
  app.add_option("--log", flags.log_format, "The log format")
      ->check(CLI::IsMember({"text", "json"}))
      ->capture_default_str();
  app.add_flag("--json", flags.json, "Print the addresses as JSON");
  app.add_flag("--quiet", flags.quiet, "Log only errors");

  // An empty group hides a flag from --help.
  app.add_option(
         "--parent", flags.parent_pid,
         "Require a token that only the parent receives, and exit when this process id does")
      ->group("");
  app.add_option("--link", flags.link_role,
                 "Add a token with this role to the dashboard URL: read or admin")
      ->needs("--parent")
      ->group("");
  app.add_option("--restore", flags.backup_path, "Restore this backup into --data, and exit")
      ->group("");
  app.add_flag("--repair", flags.repair, "Repair the store in --data, and exit")->group("");
  app.add_flag("--temporary", flags.temporary, "Create --data, and remove it on exit")->group("");
}

void ConfigureProcessLimits() {
  // Each training step frees and reallocates the same large tensors. Returning them to the kernel
  // in between would cost a page fault for every 4 KB.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_TOP_PAD, 64 << 20);
  // Each worker needs a file descriptor, and the usual soft limit is 1,024.
  if (rlimit file_limit{}; getrlimit(RLIMIT_NOFILE, &file_limit) == 0) {
    file_limit.rlim_cur = file_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &file_limit);
  }
}

// Adds a token to `options`, and returns its secret.
std::string AddEphemeralToken(std::string_view name, v1::Token::Role role, ServerOptions& options) {
  std::string secret = GenerateSecret();
  store::TokenRecord& record = options.tokens.emplace_back();
  record.set_hash(HashSecret(secret));
  record.mutable_token()->set_name(name);
  record.mutable_token()->set_role(role);
  return secret;
}

EphemeralSecrets AddEphemeralTokens(Flags& flags) {
  EphemeralSecrets secrets;
  if (flags.parent_pid != 0) {
    secrets.parent = AddEphemeralToken("(this command)", v1::Token::ADMIN, flags.server);
  }
  if (!flags.link_role.empty()) {
    secrets.dashboard_link = AddEphemeralToken(
        "(this link)", flags.link_role == "admin" ? v1::Token::ADMIN : v1::Token::READ,
        flags.server);
  }
  return secrets;
}

void PrintAddresses(const Server& server, const Flags& flags, const EphemeralSecrets& secrets) {
  const bool has_dashboard = !server.dashboard_url().empty();
  if (!flags.json) {
    std::cout << "Listening on " << server.address() << '\n';
    if (has_dashboard) std::cout << "Dashboard: " << server.dashboard_url() << '\n';
    std::cout << std::flush;
    return;
  }
  Json output = {{"address", server.address()}, {"data", flags.data_directory.string()}};
  if (!server.metrics_address().empty()) output["metrics"] = server.metrics_address();
  if (has_dashboard) {
    output["dashboard"] =
        server.dashboard_url() +
        (secrets.dashboard_link.empty() ? "" : "#token=" + secrets.dashboard_link);
  }
  if (!secrets.parent.empty()) output["token"] = secrets.parent;
  PrintJson(output);
}

void WaitForStop(const std::stop_token& stop_token) {
  absl::Notification stop_requested;
  const std::stop_callback callback(stop_token, [&] { stop_requested.Notify(); });
  stop_requested.WaitForNotification();
}

absl::Status RunServer(Flags flags) {
  const std::stop_token stop_token = StopOnInterrupt(flags.parent_pid);
  ConfigureProcessLimits();
  if (!flags.secrets_directory.empty()) {
    ABSL_RETURN_IF_ERROR(
        PrefixError("--secrets", LoadSecrets(flags.secrets_directory, flags.server)));
  }
  const EphemeralSecrets secrets = AddEphemeralTokens(flags);
  // Server::Start() also validates them, but only after the data directory has been created.
  ABSL_RETURN_IF_ERROR(ValidateAddresses(flags.server));
  std::error_code ignored_error;
  if (flags.temporary && std::filesystem::exists(flags.data_directory, ignored_error)) {
    return absl::AlreadyExistsError("--temporary: " + flags.data_directory.string() +
                                    " already exists");
  }
  const absl::Cleanup remove_temporary_directory = [&] {
    if (flags.temporary) std::filesystem::remove_all(flags.data_directory, ignored_error);
  };
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Store> store, Store::Open(flags.data_directory));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server, Server::Start(*store, flags.server));
  PrintAddresses(*server, flags, secrets);
  LogEvent(kInfo, "listening",
           {{"address", server->address()},
            {"tls", flags.server.tls_identity.has_value()},
            {"release", GetReleaseVersion()}});
  WaitForStop(stop_token);
  LogEvent(kInfo, "draining");
  return absl::OkStatus();
}

absl::Status RunRestore(const Flags& flags) {
  Json report;
  ABSL_RETURN_IF_ERROR(RestoreBackup(
      flags.backup_path, flags.data_directory, [&](const Store& store) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(const v1::CheckResponse contents, CheckStore(store));
        report = ToJson(contents);
        ABSL_ASSIGN_OR_RETURN(report["unverified_tokens"], ListStoredTokenNames(store));
        return absl::OkStatus();
      }));
  PrintJson(report);
  return absl::OkStatus();
}

absl::Status RunRepair(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const RepairReport report, RepairStore(flags.data_directory));
  Json output = ToJson(report.contents);
  output["lost"] = report.lost;
  output["original"] = report.original_directory.string();
  PrintJson(output);
  return absl::OkStatus();
}

absl::Status RunCommand(const Flags& flags) {
  if (flags.repair) return RunRepair(flags);
  return flags.backup_path.empty() ? RunServer(flags) : RunRestore(flags);
}

int Main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Stores the datasets of runs, trains on them, and publishes policies.",
               "daggerfleet-server");
  DefineFlags(app, flags);
  CLI11_PARSE(app, argc, argv);
  StartEventLog(flags.log_format == "json", flags.quiet);
  // A write past the file size limit then fails with EFBIG, instead of killing the process.
  (void)std::signal(SIGXFSZ, SIG_IGN);
  return ReportExitStatus(app.get_name(), RunCommand(flags), flags.json);
}

}  // namespace
}  // namespace daggerfleet

int main(int argc, char** argv) { return daggerfleet::Main(argc, argv); }
