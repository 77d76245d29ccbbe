// Simulates a human supervisor on top of a scripted expert. The behavior is an assumed model, and
// is not fitted to measurements of people.

#ifndef DAGGERFLEET_WORKER_TASKS_COMMON_SUPERVISOR_H_
#define DAGGERFLEET_WORKER_TASKS_COMMON_SUPERVISOR_H_

#include <functional>
#include <memory>

#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/worker/actor.h"

namespace daggerfleet {

// Returns whether the novice's `proposal` calls for a takeover.
using TakeoverCondition = std::function<bool(const Value& proposal, const Value& expert_action)>;

struct SupervisorOptions {
  TakeoverCondition should_take_over;
  // The delay between the condition and the takeover. `task.reaction_steps` overrides it.
  int reaction_steps = 3;
  // Control returns to the novice after it agrees with the expert for this many consecutive steps.
  int agreement_steps = 10;
};

// Returns the condition that some element of the two actions differs by more than `threshold`.
TakeoverCondition MakeDeviationCondition(double threshold);

// Returns an expert that ignores the observation and calls `compute_action`, which reads the
// environment's true state.
std::unique_ptr<Expert> MakePrivilegedExpert(std::function<Value()> compute_action);

// Wraps `expert`, which must be stateless. With `method: hg`, the result takes over and returns
// control as `options` specifies. Labels given while the novice is in control have the noise
// `task.label_noise`.
std::unique_ptr<Expert> MakeSimulatedSupervisor(std::unique_ptr<Expert> expert,
                                                v1::Field action_field,
                                                const v1::Config::Task& task,
                                                SupervisorOptions options);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_COMMON_SUPERVISOR_H_
