// Passes a run's status from the commit thread to other threads.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_STATUS_BROADCASTER_H_
#define DAGGERFLEET_SERVER_COORDINATOR_STATUS_BROADCASTER_H_

#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

// Holds only the newest status, so a slow reader cannot build up a backlog. An error in place of a
// status is the reason why the run was unloaded. Thread-safe.
class StatusBroadcaster {
 public:
  void SetStatus(absl::StatusOr<v1::RunStatus> status) ABSL_LOCKS_EXCLUDED(mu_) {
    const absl::MutexLock lock(mu_);
    status_ = std::move(status);
  }

  absl::StatusOr<v1::RunStatus> GetStatus() const ABSL_LOCKS_EXCLUDED(mu_) {
    const absl::MutexLock lock(mu_);
    return status_;
  }

  // Waits up to `timeout` for the run to finish, fail or be unloaded. Returns the newest status.
  absl::StatusOr<v1::RunStatus> WaitForEnd(absl::Duration timeout) const ABSL_LOCKS_EXCLUDED(mu_) {
    const auto has_ended = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
      return !status_.ok() || status_->phase() >= v1::RunStatus::FINISHED;
    };
    const absl::MutexLock lock(mu_);
    mu_.AwaitWithTimeout(absl::Condition(&has_ended), timeout);
    return status_;
  }

 private:
  mutable absl::Mutex mu_;
  absl::StatusOr<v1::RunStatus> status_ ABSL_GUARDED_BY(mu_) = v1::RunStatus();
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_STATUS_BROADCASTER_H_
