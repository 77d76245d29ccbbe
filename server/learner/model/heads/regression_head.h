// The head of the `huber` and `squared` losses.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_REGRESSION_HEAD_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_REGRESSION_HEAD_H_

#include "daggerfleet/server/learner/model/heads/head.h"

namespace daggerfleet {

// Outputs each element of a Box action, in standard deviations of its labels.
//
// The loss is the Huber loss with threshold `delta`. Because the action is clamped, an output
// beyond a bound has no loss if the label is at that bound.
class RegressionHead final : public Head {
 public:
  // The loss is linear in errors above this, so that the rare states of a failing novice do not
  // outweigh the fine control that avoids them.
  static constexpr float kHuberDelta = 0.1F;
  // No error reaches this threshold, so the loss is always quadratic.
  static constexpr float kSquaredDelta = 1e9F;

  // Doubt is computed from clamp(x) + kOutOfBoundsWeight * (x - clamp(x)) for each member's output
  // x. Training does not constrain the part beyond the bounds, so at full weight it would dominate
  // the disagreement that affects the action. At zero weight, members that all saturate far from
  // the data would appear to agree.
  static constexpr float kOutOfBoundsWeight = 0.02F;

  static constexpr std::string_view kSupportedActions = "a Box action";
  static bool SupportsAction(const v1::Field& action) { return action.kind() == v1::Field::BOX; }

  RegressionHead(const v1::Field& action, float delta) : Head(action), delta_(delta) {}

  int64_t GetOutputWidth() const override { return target_count(); }
  at::Tensor ComputeLoss(const LossInputs& inputs) const override;
  void AddOutputs(const HeadGraph& context, const TensorName& member_outputs) const override;
  TargetSpec GetTargetSpec(int64_t /*element*/) const override { return {.standardize = true}; }
  std::optional<FusedLoss> GetFusedLoss() const override { return FusedHuberLoss{delta_}; }

 private:
  void AddBoundedDoubtOutput(const HeadGraph& context, const TensorName& member_outputs) const;

  const float delta_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_REGRESSION_HEAD_H_
