#include "daggerfleet/server/learner/trainers/parallel_training.h"

#include <algorithm>
#include <deque>
#include <exception>
#include <optional>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"

namespace daggerfleet {

int64_t TrainMembersInParallel(const ParallelTrainingOptions& options, const std::stop_token& stop,
                               absl::FunctionRef<StepFunction()> create_step_function) {
  struct Task {
    int64_t member;
    int64_t next_step;
    int64_t end_step = 0;  // Of the current slice.
  };
  absl::Mutex mutex;  // Guards the four variables below.
  int64_t step_count = options.step_count;
  int64_t max_end_step = 0;
  std::deque<Task> queue;
  std::exception_ptr first_exception;
  for (int64_t member = 0; member < options.member_count; ++member) queue.emplace_back(member, 0);

  // Requeues `current` if it has steps left, and returns the thread's next task.
  const auto exchange_task = [&](const std::optional<Task>& current) -> std::optional<Task> {
    const absl::MutexLock lock(mutex);
    if (max_end_step > 0 && absl::Now() > options.deadline) step_count = max_end_step;
    if (current && current->next_step < step_count) queue.push_back(*current);
    if (queue.empty() || first_exception || stop.stop_requested()) return std::nullopt;
    Task next = queue.front();
    queue.pop_front();
    next.end_step = std::min(next.next_step + options.steps_per_slice, step_count);
    max_end_step = std::max(max_end_step, next.end_step);
    return next;
  };
  const auto run_tasks = [&] {
    try {
      const StepFunction run_step = create_step_function();
      for (auto task = exchange_task(std::nullopt); task; task = exchange_task(task)) {
        for (; task->next_step < task->end_step; ++task->next_step) {
          run_step(task->member, task->next_step);
        }
      }
    } catch (...) {
      const absl::MutexLock lock(mutex);
      if (!first_exception) first_exception = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int64_t i = 1; i < options.thread_count; ++i) threads.emplace_back(run_tasks);
    run_tasks();
  }
  if (first_exception) std::rethrow_exception(first_exception);
  return step_count;
}

}  // namespace daggerfleet
