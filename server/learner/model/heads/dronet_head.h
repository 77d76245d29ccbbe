// The head of the `dronet` loss (Loquercio et al., 2018).

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_DRONET_HEAD_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_DRONET_HEAD_H_

#include <cstdint>

#include "daggerfleet/server/learner/model/heads/steering_head.h"

namespace daggerfleet {

// Outputs the steering and, if the action has a speed, the logit of a collision. The speed is
// 1 - P(collision), and the policy has the extra output `collision`. The action passes through the
// paper's low-pass filter, whose state is the optional input `previous_action`.
//
// The loss is the squared steering error plus a weighted binary cross-entropy of the collision,
// each averaged over its hardest rows.
class DronetHead final : public SteeringHead {
 public:
  static constexpr std::string_view kSupportedActions =
      "a bounded Box of the steering or of the steering and the speed";
  static bool SupportsAction(const v1::Field& action) { return IsSteeringBox(action); }

  explicit DronetHead(const v1::Field& action) : SteeringHead(action) {}

  int64_t GetOutputWidth() const override { return target_count(); }
  at::Tensor ComputeLoss(const LossInputs& inputs) const override;
  void AddOutputs(const HeadGraph& context, const TensorName& member_outputs) const override;
  // The speed is reported as the binary class "collision": the lower half of its range.
  MetricSpec GetMetricSpec(int64_t element) const override;

 private:
  // The loss's parameters at one point of training.
  struct Schedule {
    double collision_weight;
    // The numbers of rows, with the largest losses, that each term averages.
    int64_t steering_row_count;
    int64_t collision_row_count;
  };

  static Schedule ComputeSchedule(const TrainingProgress& progress, int64_t row_count);

  TensorName AddLowPassFilter(GraphBuilder& graph, const TensorName& values) const;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_DRONET_HEAD_H_
