// Load limits and graceful shutdown for the server's calls.

#ifndef DAGGERFLEET_SERVER_AUTH_ADMISSION_CONTROLLER_H_
#define DAGGERFLEET_SERVER_AUTH_ADMISSION_CONTROLLER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {

// The error for calls that are rejected or ended because the server is draining.
inline absl::Status ServerStoppingError() {
  return absl::UnavailableError("the server is stopping");
}

// Counts the bytes that calls have received and not yet committed. The limit is advisory: callers
// decide what to do when it is exceeded. Thread-safe.
class ByteBudget {
 public:
  explicit ByteBudget(int64_t max_bytes) : max_bytes_(max_bytes) {}

  // Counts `bytes`, and returns whether the total is still within the limit. The caller must call
  // Release() for them in either case.
  [[nodiscard]] bool Charge(int64_t bytes) { return (used_bytes_ += bytes) <= max_bytes_; }
  void Release(int64_t bytes) { used_bytes_ -= bytes; }

  int64_t used_bytes() const { return used_bytes_; }
  int64_t max_bytes() const { return max_bytes_; }

 private:
  const int64_t max_bytes_;
  std::atomic<int64_t> used_bytes_ = 0;
};

// Counts one call as active until it is destroyed. Move-only.
class CallSlot {
 private:
  friend class AdmissionController;

  struct Decrement {
    void operator()(std::atomic<int64_t>* counter) const { --*counter; }
  };

  explicit CallSlot(std::atomic<int64_t>& counter) : counter_(&counter) {}

  std::unique_ptr<std::atomic<int64_t>, Decrement> counter_;
};

// Only kStream calls count toward the stream limit.
enum class CallKind : uint8_t { kUnary, kStream };

// Counts active calls, limits concurrent streams and buffered bytes, and drains calls at shutdown.
// Thread-safe. It must outlive every CallSlot that it returns.
class AdmissionController {
 public:
  explicit AdmissionController(int64_t max_streams) : max_streams_(max_streams) {}

  // Unavailable: the server is draining, or `max_streams` streams are already active.
  absl::StatusOr<CallSlot> AdmitCall(CallKind kind);

  // Rejects all further calls, triggers drain_token(), and waits until no call is active or
  // `timeout` has elapsed.
  void Drain(absl::Duration timeout);

  // Long-lived streams must end with ServerStoppingError() once a stop is requested on it.
  std::stop_token drain_token() const { return drain_source_.get_token(); }
  bool is_draining() const { return drain_source_.stop_requested(); }

  int64_t active_stream_count() const { return active_stream_count_; }

  // Shared by all Work streams. A stream stops reading while it is exceeded.
  ByteBudget& stream_budget() { return stream_budget_; }
  // Shared by all AddData calls. A call buffers no batches while it is exceeded.
  ByteBudget& upload_budget() { return upload_budget_; }
  int64_t in_flight_bytes() const {
    return stream_budget_.used_bytes() + upload_budget_.used_bytes();
  }

 private:
  static constexpr int64_t kMaxStreamBudgetBytes = 32 * kMiB;
  static constexpr int64_t kMaxUploadBudgetBytes = 32 * kMiB;

  const int64_t max_streams_;
  std::atomic<int64_t> active_stream_count_ = 0;
  std::atomic<int64_t> active_unary_count_ = 0;
  ByteBudget stream_budget_{kMaxStreamBudgetBytes};
  ByteBudget upload_budget_{kMaxUploadBudgetBytes};
  std::stop_source drain_source_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_AUTH_ADMISSION_CONTROLLER_H_
