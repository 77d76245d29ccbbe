// Trains any network with LibTorch's autograd and AdamW, on the CPU or a GPU.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_AUTOGRAD_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_AUTOGRAD_H_

#include "daggerfleet/server/learner/trainers/trainer.h"

namespace daggerfleet {

class AutogradTrainer final : public Trainer {
 public:
  using Trainer::Trainer;

  StepFunction CreateStepFunction(const TrainingPlan& plan) override;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_AUTOGRAD_H_
