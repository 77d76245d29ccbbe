#include "daggerfleet/server/learner/model/heads/classification_head.h"

#include "daggerfleet/server/learner/model/heads/output_graph.h"

namespace daggerfleet {

ClassificationHead::ClassificationHead(const v1::Field& action)
    : Head(action), class_mask_(MakeClassMask(action)) {}

void ClassificationHead::AddOutputs(const HeadGraph& context,
                                    const TensorName& member_outputs) const {
  AddClassOutputs(context, action(), member_outputs);
}

std::optional<FusedLoss> ClassificationHead::GetFusedLoss() const {
  return FusedCrossEntropyLoss{.class_count = GetClassCount(action()), .class_mask = class_mask_};
}

}  // namespace daggerfleet
