// Relates a worker's wall clock to the server's. The Python SDK has the same class.

#ifndef DAGGERFLEET_CLIENT_CPP_SERVER_CLOCK_H_
#define DAGGERFLEET_CLIENT_CPP_SERVER_CLOCK_H_

#include <optional>

namespace daggerfleet {

// Seconds on a clock that never jumps, and that advances while the machine is suspended.
double GetSteadyTime();
// Unix seconds.
double GetWallTime();

// Follows the server's clock with the steady clock, so the offset stays correct if the wall clock
// is set, also while the worker is disconnected. Not thread-safe.
class ServerClock {
 public:
  // The server's clock was `server_time` at some point between two steady times.
  void Synchronize(double server_time, double request_time, double response_time);
  // Returns the server's clock minus the wall clock, or 0 before the first Synchronize().
  double GetOffset(double steady_time, double wall_time) const;

 private:
  std::optional<double> steady_offset_;  // The server's clock minus the steady clock.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CLIENT_CPP_SERVER_CLOCK_H_
