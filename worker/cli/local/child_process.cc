#include "daggerfleet/worker/cli/local/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "daggerfleet/core/util/credentials.h"

namespace daggerfleet::cli {
namespace {

// The token is passed in the environment because other users can read a process's arguments.
std::vector<std::string> MakeChildEnvironment(std::string_view token) {
  std::vector<std::string> environment = {absl::StrCat(kTokenVariable, "=", token)};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    if (name != kTokenVariable && name != kCredentialsVariable) environment.emplace_back(*entry);
  }
  return environment;
}

// Returns a null-terminated array of pointers into `strings`.
std::vector<char*> MakePointerArray(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Start(
    std::string_view program, std::vector<std::string> arguments, std::string_view token) {
  std::error_code ignored;
  const std::string path =
      std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename(program);
  arguments.insert(arguments.begin(), path);
  arguments.insert(arguments.end(), {"--json", "--quiet", "--parent", absl::StrCat(getpid())});
  std::vector<std::string> environment = MakeChildEnvironment(token);

  std::array<int, 2> pipe_fds{};
  if (pipe2(pipe_fds.data(), O_CLOEXEC) != 0)
    return absl::ErrnoToStatus(errno, "cannot create a pipe");
  const auto [read_fd, write_fd] = pipe_fds;
  posix_spawn_file_actions_t file_actions;
  posix_spawn_file_actions_init(&file_actions);
  posix_spawn_file_actions_adddup2(&file_actions, write_fd, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&file_actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, path.c_str(), &file_actions, &attributes,
                  MakePointerArray(arguments).data(), MakePointerArray(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&file_actions);
  close(write_fd);
  if (error != 0) {
    close(read_fd);
    return absl::ErrnoToStatus(error, "cannot start " + path);
  }
  return std::unique_ptr<ChildProcess>(new ChildProcess(program, pid, read_fd));
}

ChildProcess::~ChildProcess() {
  RequestStop();
  Reap(0);
  close(stdout_fd_);
}

void ChildProcess::RequestStop() const {
  const absl::MutexLock lock(mu_);
  // Once the child is reaped, its pid may belong to another process.
  if (!wait_status_) kill(pid_, SIGTERM);
}

absl::StatusOr<Json> ChildProcess::ReadResult() {
  std::string line;
  for (char c = 0; read(stdout_fd_, &c, 1) == 1 && c != '\n';) line += c;
  Json result = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (result.is_object()) {
    if (!result.contains("error")) return result;
    return absl::FailedPreconditionError(result["error"].get<std::string>());
  }
  const int status = Reap(0).value_or(0);
  return absl::InternalError(
      WIFSIGNALED(status) ? absl::StrCat(program_, " was killed by signal ", WTERMSIG(status))
                          : absl::StrCat(program_, " exited with status ", WEXITSTATUS(status)));
}

bool ChildProcess::HasExited() { return Reap(WNOHANG).has_value(); }

std::optional<int> ChildProcess::Reap(int waitpid_options) {
  const absl::MutexLock lock(mu_);
  if (int status = 0; !wait_status_ && waitpid(pid_, &status, waitpid_options) != 0)
    wait_status_ = status;
  return wait_status_;
}

}  // namespace daggerfleet::cli
