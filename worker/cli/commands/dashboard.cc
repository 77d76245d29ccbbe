// daggerfleet dashboard

#include <stop_token>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/util/interrupt.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"
#include "daggerfleet/worker/cli/local/local_server.h"

namespace daggerfleet::cli {

absl::Status ServeDashboard(const Flags& flags) {
  constexpr absl::Duration kPollInterval = absl::Milliseconds(50);
  ABSL_RETURN_IF_ERROR(CheckStoreExists(flags.data_directory));
  const std::stop_token stop = StopOnInterrupt();
  ABSL_ASSIGN_OR_RETURN(
      const LocalServer server,
      LocalServer::Start(flags.data_directory, {.role = "admin", .port = flags.dashboard_port}));
  ABSL_RETURN_IF_ERROR(
      PrintResult(flags, {{"dashboard", server.dashboard_url}},
                  {{"Dashboard: " + server.dashboard_url}, {"Press Ctrl-C to stop."}}));
  while (!stop.stop_requested()) {
    if (server.process->HasExited()) return server.process->ReadResult().status();
    absl::SleepFor(kPollInterval);
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet::cli
