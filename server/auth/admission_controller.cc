#include "daggerfleet/server/auth/admission_controller.h"

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

namespace daggerfleet {

absl::StatusOr<CallSlot> AdmissionController::AdmitCall(CallKind kind) {
  std::atomic<int64_t>& counter =
      kind == CallKind::kStream ? active_stream_count_ : active_unary_count_;
  // The call is counted before the check for draining, so that Drain() cannot miss it.
  const int64_t active_count = ++counter;
  CallSlot slot(counter);
  if (is_draining()) return ServerStoppingError();
  if (kind == CallKind::kStream && active_count > max_streams_) {
    return absl::UnavailableError(absl::StrFormat(
        "the server has reached its limit of %d streams (--max-streams)", max_streams_));
  }
  return slot;
}

void AdmissionController::Drain(absl::Duration timeout) {
  drain_source_.request_stop();
  const absl::Time deadline = absl::Now() + timeout;
  while (active_stream_count_ + active_unary_count_ > 0 && absl::Now() < deadline) {
    absl::SleepFor(absl::Milliseconds(1));
  }
}

}  // namespace daggerfleet
