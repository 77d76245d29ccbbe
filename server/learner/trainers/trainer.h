// The interface of the algorithms that fit a model's parameters.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_TRAINER_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_TRAINER_H_

#include <cstdint>
#include <memory>

#include "daggerfleet/server/dataset/minibatch_sampler.h"
#include "daggerfleet/server/learner/model/network.h"
#include "daggerfleet/server/learner/trainers/parallel_training.h"
#include "daggerfleet/server/learner/trainers/training_plan.h"
#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

// What a trainer reads and updates. All three must outlive the trainer. Rows may be added to
// `sampler` between fits, but a new trainer is needed after rows are removed.
struct TrainerContext {
  const v1::Config& config;
  const MinibatchSampler& sampler;
  Network& network;
};

// Updates the members of a Network from the rows of a MinibatchSampler. The result of a step does
// not depend on the thread that runs it.
class Trainer {
 public:
  explicit Trainer(const TrainerContext& context) : context_(context) {}
  virtual ~Trainer() = default;

  // Returns the number of steps to take in a fit that was planned with `planned_step_count`.
  virtual int64_t GetStepCount(int64_t planned_step_count) const { return planned_step_count; }

  // Returns the function with which one thread runs steps of `plan`. It owns the thread's buffers,
  // and must not outlive the trainer. Thread-safe. Step functions may run concurrently for
  // different members.
  virtual StepFunction CreateStepFunction(const TrainingPlan& plan) = 0;

 protected:
  const v1::Config::Learner& settings() const { return context_.config.learner(); }
  const MinibatchSampler& sampler() const { return context_.sampler; }
  Network& network() const { return context_.network; }
  const ModelSpec& model() const { return context_.network.model(); }

  Minibatch AllocateMinibatch() const;
  // The rows depend only on the run's seed, the member, and the step's number within the run.
  void SampleMinibatch(const TrainingPlan& plan, int64_t member, int64_t step,
                       Minibatch& minibatch) const;

 private:
  const TrainerContext context_;
};

// Chooses the trainer from the model's family, `learner.engine` and `device`.
std::unique_ptr<Trainer> CreateTrainer(const TrainerContext& context);

// Returns the options with which the sampler must be constructed to train `model`.
SamplingOptions ChooseSamplingOptions(const ModelSpec& model);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_TRAINER_H_
