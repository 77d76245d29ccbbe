// The interfaces that an SDK user implements: an environment, and an expert for it.

#ifndef DAGGERFLEET_WORKER_ACTOR_H_
#define DAGGERFLEET_WORKER_ACTOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/data/value.h"
#include "daggerfleet/worker/image.h"

namespace daggerfleet {

struct Transition {
  Observation observation;
  Outcome outcome;
};

// Called from one thread only. If a method throws a std::exception, the rollout sends the steps
// that it has recorded and returns Aborted.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual v1::Spaces spaces() const = 0;
  // Starts an episode. The same seed and actions must produce the same episode.
  virtual Observation Reset(int64_t seed) = 0;
  // Executes `action`. After an outcome that ends the episode, it is not called until Reset().
  virtual Transition Step(const Value& action) = 0;

  // Returns task-specific metrics of the current episode, such as a collision count. An evaluation
  // reports the mean of each metric over its episodes.
  virtual std::map<std::string, double> Metrics() const { return {}; }
  // Returns the names of the metrics that are means over an episode's steps, such as an accuracy.
  // An evaluation weights these by episode length, which gives the mean over all its steps.
  virtual std::vector<std::string> GetStepAveragedMetrics() const { return {}; }

  // Return the name of the current episode's task, and its tags. They are called after Reset().
  // Evaluations report each task separately, and training can select episodes by both.
  virtual std::string GetTask() const { return {}; }
  virtual std::vector<std::string> GetTags() const { return {}; }

  // Returns an image for the dashboard and for videos, always of the same size, or an empty image
  // if the environment does not render.
  virtual Image Render() const { return {}; }
};

// Each environment has its own expert, so an expert may keep state, or hold a reference to the
// environment to read state that the policy cannot observe. Threading and exceptions are as for
// Environment.
//
// Each step calls exactly one of Act(), Advise(), Observe() and Supervise(). Every action returned
// is recorded as a label, and counts against the run's label budget.
class Expert {
 public:
  virtual ~Expert() = default;

  // Called at the start of each episode, after Environment::Reset().
  virtual void Reset() {}
  // Returns the expert's action for `observation`.
  virtual Value Act(const Observation& observation) = 0;
  // Called instead of Act() for a label while the novice is in control. Override it to model
  // humans, whose labels are less accurate when they are not in control.
  virtual Value Advise(const Observation& observation) { return Act(observation); }
  // Called instead of Act() on a step for which the expert is not queried.
  virtual void Observe(const Observation& /*observation*/) {}
  // Called instead of Act() with `method: hg`. Returns an action to take control of this step, or
  // nullopt to let the novice's `proposal` execute.
  virtual std::optional<Value> Supervise(const Observation& observation,
                                         const Value& /*proposal*/) {
    return Act(observation);
  }
};

struct Actor {
  std::unique_ptr<Environment> environment;
  std::unique_ptr<Expert> expert;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_ACTOR_H_
