#include "daggerfleet/server/learner/trainers/autograd.h"

#include <optional>

#include "daggerfleet/server/learner/trainers/rehearsal.h"

namespace daggerfleet {

StepFunction AutogradTrainer::CreateStepFunction(const TrainingPlan& plan) {
  return [this, plan, minibatch = AllocateMinibatch(), rehearsed_rows = Minibatch({}, 0)](
             int64_t member, int64_t step) mutable {
    SampleMinibatch(plan, member, step, minibatch);
    const TrainingProgress progress{
        .step_count = plan.GetTotalStepCount(step),
        .batch_size = settings().batch_size(),
        .label_count = static_cast<double>(sampler().label_count()),
        .planned_epochs = settings().samples_per_label() + settings().final_samples_per_label()};
    std::optional<RehearsalLoss> rehearsal;
    if (plan.rehearsal != nullptr)
      rehearsal.emplace(plan.rehearsal->PrepareLoss(member, step, rehearsed_rows));
    network().TrainStep(member, minibatch, sampler().normalization().target_bounds, progress,
                        ComputeAdamStep(settings(), plan, step), rehearsal);
  };
}

}  // namespace daggerfleet
