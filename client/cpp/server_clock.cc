#include "daggerfleet/client/cpp/server_clock.h"

#include <algorithm>
#include <ctime>

#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace daggerfleet {
namespace {

// If a request took longer than this, it is assumed to have been delayed on its way to the server.
constexpr double kMaxResponseDelaySeconds = 1;

}  // namespace

double GetSteadyTime() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return absl::ToDoubleSeconds(absl::DurationFromTimespec(time));
}

double GetWallTime() { return absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()); }

void ServerClock::Synchronize(double server_time, double request_time, double response_time) {
  const double min_offset = server_time - response_time;
  const double max_offset = server_time - request_time;
  // The estimate is an upper bound, so that a row recorded after a retraction is never dated before
  // it. An earlier estimate is kept if it is tighter and still possible.
  const bool is_possible = steady_offset_ && *steady_offset_ >= min_offset;
  steady_offset_ =
      std::min(max_offset, is_possible ? *steady_offset_ : min_offset + kMaxResponseDelaySeconds);
}

double ServerClock::GetOffset(double steady_time, double wall_time) const {
  return steady_offset_ ? *steady_offset_ + steady_time - wall_time : 0;
}

}  // namespace daggerfleet
