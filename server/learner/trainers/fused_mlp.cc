#include "daggerfleet/server/learner/trainers/fused_mlp.h"

#include <algorithm>
#include <optional>
#include <span>

#include "daggerfleet/server/learner/trainers/kernels/mlp_kernel.h"
#include "daggerfleet/server/learner/trainers/rehearsal.h"

namespace daggerfleet {
namespace {

struct RehearsalBuffers {
  Minibatch minibatch{{}, 0};
  MlpWorkspace workspace;
};

void AddRehearsalGradient(const RehearsalLoss& loss, const float* weights, MlpWorkspace& workspace,
                          std::span<float> gradient) {
  ComputeMlpGradient(loss.model, loss.bounds, loss.minibatch, weights, workspace);
  for (size_t i = 0; i < gradient.size(); ++i) gradient[i] += loss.weight * workspace.gradient[i];
}

}  // namespace

bool FusedMlpTrainer::SupportsModel(const ModelSpec& model) {
  const auto has_dropout = [](const DenseLayer& layer) { return layer.dropout_rate != 0; };
  const std::span hidden_layers(model.layers.begin(), model.layers.end() - 1);
  return !model.is_convolutional() && model.head->GetFusedLoss().has_value() &&
         std::ranges::none_of(model.layers, has_dropout) &&
         !std::ranges::contains(hidden_layers, Activation::kNone, &DenseLayer::activation);
}

StepFunction FusedMlpTrainer::CreateStepFunction(const TrainingPlan& plan) {
  std::optional<RehearsalBuffers> rehearsal_buffers;
  if (plan.rehearsal != nullptr)
    rehearsal_buffers = {.workspace =
                             MlpWorkspace(plan.rehearsal->model(), settings().batch_size())};
  return [this, plan, rehearsal_buffers, minibatch = AllocateMinibatch(),
          workspace = MlpWorkspace(model(), settings().batch_size())](int64_t member,
                                                                      int64_t step) mutable {
    SampleMinibatch(plan, member, step, minibatch);
    const MemberState state = network().GetMemberState(member);
    ComputeMlpGradient(model(), sampler().normalization().target_bounds, minibatch, state.weights,
                       workspace);
    if (rehearsal_buffers) {
      AddRehearsalGradient(plan.rehearsal->PrepareLoss(member, step, rehearsal_buffers->minibatch),
                           state.weights, rehearsal_buffers->workspace, workspace.gradient);
    }
    ApplyAdamStep(ComputeAdamStep(settings(), plan, step), workspace.gradient, state);
  };
}

}  // namespace daggerfleet
