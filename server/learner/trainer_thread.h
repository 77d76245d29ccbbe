// Runs a learner on its own thread, so that the commit thread never waits for it.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINER_THREAD_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINER_THREAD_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/learner/learner.h"

namespace daggerfleet {

// Joins threads in the background, in the order in which they were added. Thread-safe.
class ThreadReaper {
 public:
  ThreadReaper();
  // Waits until every thread has been joined.
  ~ThreadReaper();

  // Requests `thread` to stop, and returns immediately.
  void AddThread(std::jthread thread) ABSL_LOCKS_EXCLUDED(mu_);
  // Returns the number of AddThread() calls so far.
  int64_t GetAddedCount() const ABSL_LOCKS_EXCLUDED(mu_);
  // Waits until the first `thread_count` threads have been joined.
  void WaitUntilJoined(int64_t thread_count) const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  void RunLoop() ABSL_LOCKS_EXCLUDED(mu_);

  mutable absl::Mutex mu_;
  std::deque<std::jthread> queue_ ABSL_GUARDED_BY(mu_);
  int64_t added_count_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t joined_count_ ABSL_GUARDED_BY(mu_) = 0;
  bool is_stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::jthread thread_;
};

// The thread creates, uses and destroys the learner. It first waits for previously abandoned
// threads to exit, so that a learner never holds memory at the same time as the one that it
// replaces. Thread-safe. No method blocks on training.
class TrainerThread {
 public:
  // The thread calls `on_result` whenever TakeResult() has a result. `reaper` must outlive this
  // object, and whatever the callbacks refer to must outlive `reaper`.
  TrainerThread(std::function<std::unique_ptr<Learner>()> create_learner,
                std::function<void()> on_result, ThreadReaper& reaper);
  // Cancels the request in progress, and leaves the thread to `reaper`. Its result is discarded.
  ~TrainerThread();

  // The result of the previous request must have been taken, and must not have been an error that
  // ends the learner.
  void StartTraining(TrainingRequest request);
  // Returns the result of Learner::Train() once, when it is ready. An exception becomes Internal.
  std::optional<absl::StatusOr<TrainingResult>> TakeResult();

 private:
  // Shared with the thread, which may outlive this object.
  struct SharedState;

  ThreadReaper& reaper_;
  const std::shared_ptr<SharedState> shared_;
  std::jthread thread_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINER_THREAD_H_
