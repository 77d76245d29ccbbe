// Converts signals into a stop token.

#ifndef DAGGERFLEET_CORE_UTIL_INTERRUPT_H_
#define DAGGERFLEET_CORE_UTIL_INTERRUPT_H_

#include <stop_token>

namespace daggerfleet {

// The exit status after Ctrl-C, as a shell reports it.
inline constexpr int kInterruptedExitCode = 130;

// Returns a token that is triggered by SIGINT or SIGTERM, or when the process `parent_pid` exits,
// unless that is 0. A second SIGINT terminates the process immediately. Call it once, from main().
std::stop_token StopOnInterrupt(int parent_pid = 0);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_UTIL_INTERRUPT_H_
