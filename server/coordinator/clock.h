// The coordinator's clock.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_CLOCK_H_
#define DAGGERFLEET_SERVER_COORDINATOR_CLOCK_H_

#include <chrono>

#include "absl/time/time.h"

namespace daggerfleet {

// Returns a monotonic time with an arbitrary epoch, so that setting the wall clock does not affect
// leases and time budgets.
inline absl::Time SteadyNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_CLOCK_H_
