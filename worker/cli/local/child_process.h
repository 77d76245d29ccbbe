// Runs another daggerfleet program as a child process.

#ifndef DAGGERFLEET_WORKER_CLI_LOCAL_CHILD_PROCESS_H_
#define DAGGERFLEET_WORKER_CLI_LOCAL_CHILD_PROCESS_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/core/util/json.h"

namespace daggerfleet::cli {

// The child runs in its own process group, so Ctrl-C reaches only this process, which can then stop
// its children in order. The child exits by itself if this process is killed. Its stderr is
// discarded, since it also reports errors as JSON on stdout.
// Thread-safe, except that ReadResult() must not be called concurrently with itself.
class ChildProcess {
 public:
  // Starts `program` from the directory of the current executable. The child's environment has
  // `token` in place of the user's credentials.
  static absl::StatusOr<std::unique_ptr<ChildProcess>> Start(std::string_view program,
                                                             std::vector<std::string> arguments,
                                                             std::string_view token = {});
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  // Requests a stop, and blocks until the child exits.
  ~ChildProcess();

  // Sends SIGTERM, and does not wait.
  void RequestStop() const ABSL_LOCKS_EXCLUDED(mu_);
  // Blocks until the child prints a line, and returns it as a JSON object.
  // FailedPrecondition: the object reports an error. Internal: the child exited without printing
  // one.
  absl::StatusOr<Json> ReadResult() ABSL_LOCKS_EXCLUDED(mu_);
  bool HasExited() ABSL_LOCKS_EXCLUDED(mu_);

 private:
  ChildProcess(std::string_view program, int pid, int stdout_fd)
      : program_(program), pid_(pid), stdout_fd_(stdout_fd) {}

  // Returns the status from waitpid(), or nullopt if the child is still running.
  std::optional<int> Reap(int waitpid_options) ABSL_LOCKS_EXCLUDED(mu_);

  const std::string program_;
  const int pid_;
  const int stdout_fd_;
  mutable absl::Mutex mu_;
  std::optional<int> wait_status_ ABSL_GUARDED_BY(mu_);
};

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_LOCAL_CHILD_PROCESS_H_
