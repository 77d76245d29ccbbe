#include "daggerfleet/core/util/interrupt.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace daggerfleet {
namespace {

constexpr int kParentPollMilliseconds = 100;

int GetSignalEventFd() {
  static const int event = eventfd(0, EFD_CLOEXEC);
  return event;
}

void InstallHandler(int signal, int flags) {
  struct sigaction action{};
  action.sa_handler = [](int) { eventfd_write(GetSignalEventFd(), 1); };
  action.sa_flags = SA_RESTART | flags;
  sigaction(signal, &action, nullptr);
}

}  // namespace

std::stop_token StopOnInterrupt(int parent_pid) {
  const std::stop_source source;
  std::thread([source = source, parent_pid, event = pollfd{GetSignalEventFd(), POLLIN}] mutable {
    while (poll(&event, 1, parent_pid == 0 ? -1 : kParentPollMilliseconds) <= 0) {
      if (parent_pid != 0 && getppid() != parent_pid) break;
    }
    source.request_stop();
  }).detach();
  InstallHandler(SIGINT, static_cast<int>(SA_RESETHAND));
  InstallHandler(SIGTERM, 0);
  // A closed output pipe must not prevent a clean exit.
  (void)std::signal(SIGPIPE, SIG_IGN);
  return source.get_token();
}

}  // namespace daggerfleet
