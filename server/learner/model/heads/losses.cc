// Defines ComputeLoss() for every head. The definitions share one file because each file that
// includes LibTorch's headers takes several times as long to compile. The heads' own headers
// describe the losses.

#include "ATen/ops/binary_cross_entropy_with_logits.h"
#include "ATen/ops/huber_loss.h"
#include "ATen/ops/stack.h"
#include "daggerfleet/server/learner/model/heads/classification_head.h"
#include "daggerfleet/server/learner/model/heads/dronet_head.h"
#include "daggerfleet/server/learner/model/heads/hinge_head.h"
#include "daggerfleet/server/learner/model/heads/regression_head.h"
#include "daggerfleet/server/learner/model/heads/trail_head.h"
#include "daggerfleet/server/learner/model/tensor_util.h"

namespace daggerfleet {
namespace {

// `logits` is [rows, targets * classes].
at::Tensor ComputeCrossEntropy(const at::Tensor& logits, const LossInputs& inputs) {
  return logits.unflatten(1, {inputs.targets.size(1), -1})
      .log_softmax(2)
      .gather(2, inputs.targets.to(at::kLong).unsqueeze(2))
      .squeeze(2)
      .neg()
      .mul(inputs.has_label)
      .mean();
}

// Averages the `row_count` largest `losses` among the rows that have a label.
at::Tensor AverageHardestRows(const at::Tensor& losses, const at::Tensor& has_label,
                              int64_t row_count) {
  const at::Tensor largest = std::get<0>(losses.mul(has_label).topk(row_count));
  return largest.sum().div(has_label.sum().clamp(1, row_count));
}

}  // namespace

at::Tensor RegressionHead::ComputeLoss(const LossInputs& inputs) const {
  const auto& [outputs, targets, has_label, bounds, progress] = inputs;
  const at::Tensor saturates_low = targets.le(ToTensor<float>(bounds.low, {-1}, outputs.device()))
                                       .logical_and(outputs.lt(targets));
  const at::Tensor saturates_high = targets.ge(ToTensor<float>(bounds.high, {-1}, outputs.device()))
                                        .logical_and(outputs.gt(targets));
  return at::huber_loss(outputs, targets, at::Reduction::None, delta_)
      .masked_fill(saturates_low.logical_or(saturates_high), 0)
      .mul(has_label)
      .mean();
}

at::Tensor ClassificationHead::ComputeLoss(const LossInputs& inputs) const {
  const at::Tensor mask = ToTensor<float>(class_mask_, {-1}, inputs.outputs.device());
  return ComputeCrossEntropy(inputs.outputs.add(mask), inputs);
}

at::Tensor HingeHead::ComputeLoss(const LossInputs& inputs) const {
  // The sign that each margin should have, or 0 for a pair without the labelled class.
  const at::Tensor signs =
      ToTensor<float>(vote_matrix_, {-1, class_count_}, inputs.outputs.device())
          .t()
          .index_select(0, inputs.targets.to(at::kLong).flatten())
          .view({-1, target_count(), GetPairCount(class_count_)});
  const at::Tensor losses = signs.abs().sub(signs.mul(inputs.outputs.view_as(signs))).relu().sum(2);
  return losses.mul(inputs.has_label).mean();
}

at::Tensor TrailHead::ComputeLoss(const LossInputs& inputs) const {
  if (is_discrete()) return ComputeCrossEntropy(inputs.outputs, inputs);
  const at::Tensor steering = inputs.targets.select(1, kSteering);
  const at::Tensor probabilities =
      at::stack({steering.neg().relu(), steering.abs().neg().add(1), steering.relu()}, 1);
  const at::Tensor losses = inputs.outputs.log_softmax(1).mul(probabilities).sum(1).neg();
  return losses.mul(inputs.has_label.select(1, kSteering)).mean();
}

at::Tensor DronetHead::ComputeLoss(const LossInputs& inputs) const {
  const auto& [outputs, targets, has_label, bounds, progress] = inputs;
  const Schedule schedule = ComputeSchedule(progress, outputs.size(0));
  const at::Tensor squared_errors =
      outputs.select(1, kSteering).sub(targets.select(1, kSteering)).square();
  at::Tensor steering_loss = AverageHardestRows(squared_errors, has_label.select(1, kSteering),
                                                schedule.steering_row_count);
  if (!has_speed()) return steering_loss;
  const at::Tensor collision_labels = targets.select(1, kSpeed).neg().add(1);
  const at::Tensor cross_entropies = at::binary_cross_entropy_with_logits(
      outputs.select(1, kSpeed), collision_labels, {}, {}, at::Reduction::None);
  const at::Tensor collision_loss = AverageHardestRows(cross_entropies, has_label.select(1, kSpeed),
                                                       schedule.collision_row_count);
  return steering_loss.add(collision_loss, schedule.collision_weight);
}

}  // namespace daggerfleet
