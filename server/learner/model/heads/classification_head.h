// The head of the `cross_entropy` loss.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_CLASSIFICATION_HEAD_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_CLASSIFICATION_HEAD_H_

#include <vector>

#include "daggerfleet/server/learner/model/heads/head.h"

namespace daggerfleet {

// Outputs [targets, classes] logits for a discrete action, with a softmax for each target.
class ClassificationHead final : public Head {
 public:
  static constexpr std::string_view kSupportedActions = "a discrete action";
  static bool SupportsAction(const v1::Field& action) { return action.kind() != v1::Field::BOX; }

  explicit ClassificationHead(const v1::Field& action);

  int64_t GetOutputWidth() const override { return std::ssize(class_mask_); }
  at::Tensor ComputeLoss(const LossInputs& inputs) const override;
  void AddOutputs(const HeadGraph& context, const TensorName& member_outputs) const override;
  std::optional<FusedLoss> GetFusedLoss() const override;

 private:
  const std::vector<float> class_mask_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_CLASSIFICATION_HEAD_H_
