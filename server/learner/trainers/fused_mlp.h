// Trains a multilayer perceptron on the CPU with SIMD kernels. It takes the same steps as
// AutogradTrainer, up to rounding, in much less time.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_FUSED_MLP_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_FUSED_MLP_H_

#include "daggerfleet/server/learner/trainers/trainer.h"

namespace daggerfleet {

class FusedMlpTrainer final : public Trainer {
 public:
  // Requires dense layers without dropout, an activation after each hidden layer, and a head with a
  // fused loss.
  static bool SupportsModel(const ModelSpec& model);

  using Trainer::Trainer;

  StepFunction CreateStepFunction(const TrainingPlan& plan) override;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_FUSED_MLP_H_
