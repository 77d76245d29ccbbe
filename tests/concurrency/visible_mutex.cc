// ThreadSanitizer cannot observe locking inside the prebuilt Abseil, and would report every guarded
// member as a race. In its builds, these spin locks replace Abseil's in our own code. They have
// hidden visibility, so that shared libraries keep Abseil's implementation.

#ifdef __SANITIZE_THREAD__

#include <chrono>
#include <thread>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

namespace {
void SleepBeforeRetry() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }
}  // namespace

void absl::Mutex::Dtor() {}

void absl::Mutex::lock() {
  while (mu_.exchange(1, std::memory_order_acquire) != 0) std::this_thread::yield();
}

void absl::Mutex::unlock() { mu_.store(0, std::memory_order_release); }

bool absl::Mutex::AwaitCommon(const Condition& condition,
                              synchronization_internal::KernelTimeout timeout) {
  while (!condition.Eval()) {
    if (timeout.has_timeout() && timeout.ToChronoDuration().count() <= 0) return false;
    unlock();
    SleepBeforeRetry();
    lock();
  }
  return true;
}

bool absl::Mutex::LockWhenCommon(const Condition& condition,
                                 synchronization_internal::KernelTimeout timeout, bool /*write*/) {
  lock();
  return AwaitCommon(condition, timeout);
}

void absl::ReleasableMutexLock::Release() { std::exchange(mu_, nullptr)->unlock(); }

absl::Notification::~Notification() = default;

void absl::Notification::Notify() { notified_yet_.store(true, std::memory_order_release); }

void absl::Notification::WaitForNotification() const {
  while (!HasBeenNotified()) SleepBeforeRetry();
}

#endif
