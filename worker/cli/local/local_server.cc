#include "daggerfleet/worker/cli/local/local_server.h"

#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/errors.h"

namespace daggerfleet::cli {

absl::StatusOr<LocalServer> LocalServer::Start(const std::string& data_directory,
                                               const DashboardOptions& dashboard) {
  std::vector<std::string> arguments = {"--data", data_directory, "--listen", "127.0.0.1:0"};
  if (!dashboard.role.empty()) {
    arguments.insert(arguments.end(), {"--dashboard", absl::StrCat("127.0.0.1:", dashboard.port),
                                       "--link", dashboard.role});
  }
  ABSL_ASSIGN_OR_RETURN(auto process, ChildProcess::Start("daggerfleet-server", arguments));
  ABSL_ASSIGN_OR_RETURN(const Json startup_info, process->ReadResult());
  const auto address = startup_info.at("address").get<std::string>();
  const auto token = startup_info.at("token").get<std::string>();
  return LocalServer{std::move(process), address, token,
                     Client(address, absl::ZeroDuration(), Credentials{token}),
                     startup_info.value("dashboard", "")};
}

absl::StatusOr<v1::RunStatus> RunUntilFinished(
    const LocalServer& server, const v1::Run& run, const WorkerOptions& options,
    const std::stop_token& stop, absl::FunctionRef<void(const v1::RunStatus&)> on_progress) {
  if (run.status().paused()) {
    ABSL_RETURN_IF_ERROR(server.client.Control(run, v1::ControlRunRequest::RESUME).status());
  }
  std::vector<std::unique_ptr<ChildProcess>> workers;
  // Signals every worker before the first destructor blocks, so that they stop in parallel.
  const absl::Cleanup stop_workers = [&] {
    for (const auto& worker : workers) worker->RequestStop();
  };
  std::vector<std::string> arguments = {"--server", server.address, "--run", run.config().name()};
  if (options.teleoperated) arguments.emplace_back("--operator");
  const bool has_ended = run.status().phase() >= v1::RunStatus::FINISHED;
  while (!has_ended && std::ssize(workers) < options.count) {
    ABSL_ASSIGN_OR_RETURN(auto worker,
                          ChildProcess::Start("daggerfleet-worker", arguments, server.token));
    workers.push_back(std::move(worker));
  }
  int failure_count = 0;
  return server.client.Wait(run, [&](const v1::RunStatus& status) {
    on_progress(status);
    if (status.phase() >= v1::RunStatus::FINISHED) return absl::OkStatus();
    if (stop.stop_requested()) return absl::CancelledError();
    if (server.process->HasExited()) return server.process->ReadResult().status();
    absl::Status worker_error;
    std::erase_if(workers, [&](const std::unique_ptr<ChildProcess>& worker) {
      if (!worker->HasExited()) return false;
      const absl::Status result = worker->ReadResult().status();
      if (!result.ok()) ++failure_count;
      worker_error.Update(result);
      return true;
    });
    return failure_count == options.count ? PrefixError("every worker failed", worker_error)
                                          : absl::OkStatus();
  });
}

}  // namespace daggerfleet::cli
