#include "daggerfleet/server/learner/trainers/svm.h"

#include <cmath>

#include "daggerfleet/server/learner/trainers/kernels/svm_kernel.h"

namespace daggerfleet {

StepFunction SvmTrainer::CreateStepFunction(const TrainingPlan& plan) {
  // Steps are divided by this, so that at a learning rate of 1 a typical row changes its own margin
  // by 1. The added 1 is the bias's input.
  const double mean_squared_norm = sampler().ComputeMeanSquaredNorm() + 1;
  // Each pair of classes is a separate SVM, which is penalized once for each row of its classes.
  const double rows_per_pair =
      2.0 * settings().batch_size() / static_cast<double>(GetClassCount(model().head->action()));
  return [=, this, minibatch = AllocateMinibatch()](int64_t member, int64_t step) mutable {
    SampleMinibatch(plan, member, step, minibatch);
    const double step_size = ComputeLearningRate(settings(), plan, step) / mean_squared_norm;
    const double decay_factor = std::exp(-step_size * settings().weight_decay() * rows_per_pair);
    ApplySvmStep(model(), minibatch,
                 {.step_size = static_cast<float>(step_size),
                  .decay_factor = static_cast<float>(decay_factor),
                  .average_rate = ComputeAverageRate(plan, step)},
                 network().GetMemberState(member));
  };
}

}  // namespace daggerfleet
