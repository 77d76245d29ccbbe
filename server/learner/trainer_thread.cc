#include "daggerfleet/server/learner/trainer_thread.h"

#include <stop_token>
#include <utility>

#include "daggerfleet/core/util/errors.h"

namespace daggerfleet {

ThreadReaper::ThreadReaper() : thread_([this] { RunLoop(); }) {}

ThreadReaper::~ThreadReaper() {
  const absl::MutexLock lock(mu_);
  is_stopping_ = true;
}

void ThreadReaper::AddThread(std::jthread thread) {
  thread.request_stop();
  const absl::MutexLock lock(mu_);
  queue_.push_back(std::move(thread));
  ++added_count_;
}

int64_t ThreadReaper::GetAddedCount() const {
  const absl::MutexLock lock(mu_);
  return added_count_;
}

void ThreadReaper::WaitUntilJoined(int64_t thread_count) const {
  const auto are_joined = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return joined_count_ >= thread_count;
  };
  const absl::MutexLock lock(mu_, absl::Condition(&are_joined));
}

void ThreadReaper::RunLoop() {
  const auto should_wake = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return is_stopping_ || !queue_.empty();
  };
  while (true) {
    std::jthread thread;
    {
      const absl::MutexLock lock(mu_, absl::Condition(&should_wake));
      if (queue_.empty()) return;
      thread = std::move(queue_.front());
      queue_.pop_front();
    }
    thread.join();
    const absl::MutexLock lock(mu_);
    ++joined_count_;
  }
}

struct TrainerThread::SharedState {
  // Returns nullopt once the thread has been abandoned.
  std::optional<TrainingRequest> WaitForRequest() ABSL_LOCKS_EXCLUDED(mu) {
    const auto should_wake = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu) {
      return is_abandoned || request.has_value();
    };
    const absl::MutexLock lock(mu, absl::Condition(&should_wake));
    return is_abandoned ? std::nullopt : std::exchange(request, std::nullopt);
  }

  void SetResult(absl::StatusOr<TrainingResult> new_result) ABSL_LOCKS_EXCLUDED(mu) {
    const absl::MutexLock lock(mu);
    result = std::move(new_result);
  }

  absl::Mutex mu;
  std::optional<TrainingRequest> request ABSL_GUARDED_BY(mu);
  std::optional<absl::StatusOr<TrainingResult>> result ABSL_GUARDED_BY(mu);
  bool is_abandoned ABSL_GUARDED_BY(mu) = false;
};

TrainerThread::TrainerThread(std::function<std::unique_ptr<Learner>()> create_learner,
                             std::function<void()> on_result, ThreadReaper& reaper)
    : reaper_(reaper),
      shared_(std::make_shared<SharedState>()),
      thread_([shared = shared_, create_learner = std::move(create_learner),
               on_result = std::move(on_result), &reaper,
               predecessor_count = reaper.GetAddedCount()](const std::stop_token& stop) {
        reaper.WaitUntilJoined(predecessor_count);
        std::unique_ptr<Learner> learner;
        while (const std::optional<TrainingRequest> request = shared->WaitForRequest()) {
          shared->SetResult(CatchExceptions(absl::StatusCode::kInternal, "training failed", [&] {
            if (learner == nullptr) learner = create_learner();
            return learner->Train(*request, stop);
          }));
          on_result();
        }
      }) {}

TrainerThread::~TrainerThread() {
  {
    const absl::MutexLock lock(shared_->mu);
    shared_->is_abandoned = true;
  }
  reaper_.AddThread(std::move(thread_));
}

void TrainerThread::StartTraining(TrainingRequest request) {
  const absl::MutexLock lock(shared_->mu);
  shared_->request = std::move(request);
}

std::optional<absl::StatusOr<TrainingResult>> TrainerThread::TakeResult() {
  const absl::MutexLock lock(shared_->mu);
  return std::exchange(shared_->result, std::nullopt);
}

}  // namespace daggerfleet
