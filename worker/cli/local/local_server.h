// Runs the server and the workers as child processes that communicate over loopback.

#ifndef DAGGERFLEET_WORKER_CLI_LOCAL_LOCAL_SERVER_H_
#define DAGGERFLEET_WORKER_CLI_LOCAL_LOCAL_SERVER_H_

#include <memory>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "daggerfleet/client/cpp/client.h"
#include "daggerfleet/worker/cli/local/child_process.h"

namespace daggerfleet::cli {

struct DashboardOptions {
  std::string
      role;      // Of the token in the dashboard's URL: "read" or "admin". Empty for no dashboard.
  int port = 0;  // 0 selects a free port.
};

// Owns a server process, and stops it on destruction.
struct LocalServer {
  // Blocks until the server listens on a free port. Only this process knows its admin token.
  static absl::StatusOr<LocalServer> Start(const std::string& data_directory,
                                           const DashboardOptions& dashboard = {});

  std::unique_ptr<ChildProcess> process;
  std::string address;
  std::string token;
  Client client;
  std::string dashboard_url;
};

struct WorkerOptions {
  int count = 1;
  bool teleoperated = false;
};

// Resumes `run` if it is paused, starts its workers, and blocks until it finishes. May be called
// concurrently for different runs. Fails if the run fails, the server exits, or every worker fails.
// Cancelled: `stop` was requested, and the workers have delivered their steps and exited.
absl::StatusOr<v1::RunStatus> RunUntilFinished(
    const LocalServer& server, const v1::Run& run, const WorkerOptions& options,
    const std::stop_token& stop, absl::FunctionRef<void(const v1::RunStatus&)> on_progress);

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_LOCAL_LOCAL_SERVER_H_
