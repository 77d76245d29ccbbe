// The head of the `trail` loss (Giusti et al., 2016).

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_TRAIL_HEAD_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_TRAIL_HEAD_H_

#include "daggerfleet/server/learner/model/heads/steering_head.h"

namespace daggerfleet {

// Outputs the logits of three classes: left, straight and right. The paper's control rule gives
// steering = P(right) - P(left) and speed = P(straight).
//
// For a Box action, the policy applies the rule, and a steering label s is the distribution
// (max(-s, 0), 1 - |s|, max(s, 0)), which the rule maps back to s. For Discrete(3), the action is
// the class, and the extra output `control` holds the rule's result. Both policies have the extra
// output `probabilities`.
class TrailHead final : public SteeringHead {
 public:
  static constexpr std::string_view kSupportedActions =
      "Discrete(3), or a bounded Box of the steering or of the steering and the speed";
  static bool SupportsAction(const v1::Field& action);

  explicit TrailHead(const v1::Field& action) : SteeringHead(action) {}

  int64_t GetOutputWidth() const override { return kClassCount; }
  at::Tensor ComputeLoss(const LossInputs& inputs) const override;
  void AddOutputs(const HeadGraph& context, const TensorName& member_outputs) const override;
  // A Box steering also has the accuracy and F1 of its nearest class.
  MetricSpec GetMetricSpec(int64_t element) const override;

 private:
  static constexpr int64_t kClassCount = 3;

  bool is_discrete() const { return action().kind() != v1::Field::BOX; }

  // Adds `action` and `doubt` for a Box action, and returns the members' probabilities.
  TensorName AddBoxOutputs(const HeadGraph& context, const TensorName& logits) const;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_TRAIL_HEAD_H_
