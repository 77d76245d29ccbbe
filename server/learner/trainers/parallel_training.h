// Distributes the training steps of an ensemble's members over threads.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_PARALLEL_TRAINING_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_PARALLEL_TRAINING_H_

#include <cstdint>
#include <functional>
#include <stop_token>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"

namespace daggerfleet {

struct ParallelTrainingOptions {
  int64_t member_count;
  int64_t step_count;  // For each member.
  // Including the calling thread.
  int64_t thread_count;
  // After this many steps, a thread switches to the member that has waited longest. All threads
  // then stay busy to the end, even if their number does not divide the number of members.
  int64_t steps_per_slice = 1;
  // After this time, the members only catch up with the one that is furthest ahead.
  absl::Time deadline = absl::InfiniteFuture();
};

// Runs step number `step`, counted from 0, of one member.
using StepFunction = std::function<void(int64_t member, int64_t step)>;

// Blocks until all steps have run, `stop` is requested, or a step throws. Each thread calls
// `create_step_function` once, possibly concurrently, and runs steps with its result. A member's
// steps run in order and never overlap. The first exception is rethrown once all threads have
// ended. Returns `step_count`, or the smaller number of steps that the deadline allowed.
int64_t TrainMembersInParallel(const ParallelTrainingOptions& options, const std::stop_token& stop,
                               absl::FunctionRef<StepFunction()> create_step_function);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_PARALLEL_TRAINING_H_
