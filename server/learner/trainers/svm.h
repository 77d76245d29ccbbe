// Trains a linear one-versus-one SVM by stochastic gradient descent.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_SVM_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_SVM_H_

#include "daggerfleet/server/learner/trainers/trainer.h"

namespace daggerfleet {

class SvmTrainer final : public Trainer {
 public:
  using Trainer::Trainer;

  StepFunction CreateStepFunction(const TrainingPlan& plan) override;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_SVM_H_
