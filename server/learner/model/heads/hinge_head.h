// The head of the `hinge` loss.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_HINGE_HEAD_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_HINGE_HEAD_H_

#include <cstdint>
#include <vector>

#include "daggerfleet/server/learner/model/heads/head.h"

namespace daggerfleet {

// One-versus-one classification. Outputs [targets, pairs of classes] margins, where a positive
// margin favors the pair's lower class. Each pair votes with its margin clamped to [-1, 1], and the
// votes are the logits of the classes.
class HingeHead final : public Head {
 public:
  static constexpr std::string_view kSupportedActions = "a discrete action with 2 to 128 classes";
  static bool SupportsAction(const v1::Field& action);

  static int64_t GetPairCount(int64_t class_count) { return class_count * (class_count - 1) / 2; }
  // Requires `lower_class` < `higher_class`.
  static int64_t GetPairIndex(int64_t lower_class, int64_t higher_class) {
    return GetPairCount(higher_class) + lower_class;
  }

  explicit HingeHead(const v1::Field& action);

  int64_t GetOutputWidth() const override { return target_count() * GetPairCount(class_count_); }
  at::Tensor ComputeLoss(const LossInputs& inputs) const override;
  void AddOutputs(const HeadGraph& context, const TensorName& member_outputs) const override;

 private:
  const int64_t class_count_;
  // [pairs, classes]: 1 for a pair's lower class, -1 for its higher class, and 0 elsewhere.
  std::vector<float> vote_matrix_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_HINGE_HEAD_H_
