#include "daggerfleet/server/learner/model/heads/hinge_head.h"

#include "daggerfleet/server/learner/model/heads/output_graph.h"

namespace daggerfleet {
namespace {

// The number of outputs is quadratic in the number of classes.
constexpr int64_t kMaxClassCount = 128;

}  // namespace

bool HingeHead::SupportsAction(const v1::Field& action) {
  return action.kind() != v1::Field::BOX && GetClassCount(action) > 1 &&
         GetClassCount(action) <= kMaxClassCount;
}

HingeHead::HingeHead(const v1::Field& action)
    : Head(action),
      class_count_(GetClassCount(action)),
      vote_matrix_(GetPairCount(class_count_) * class_count_) {
  for (int64_t higher = 1; higher < class_count_; ++higher) {
    for (int64_t lower = 0; lower < higher; ++lower) {
      const int64_t row_offset = GetPairIndex(lower, higher) * class_count_;
      vote_matrix_[row_offset + lower] = 1;
      vote_matrix_[row_offset + higher] = -1;
    }
  }
}

void HingeHead::AddOutputs(const HeadGraph& context, const TensorName& member_outputs) const {
  GraphBuilder& graph = context.graph;
  const int64_t pair_count = GetPairCount(class_count_);
  const TensorName votes = graph.AddReshape(graph.AddClip(member_outputs, -1, 1), {-1, pair_count});
  const TensorName logits =
      graph.AddOp("MatMul", {votes, graph.AddConstant(vote_matrix_, {pair_count, class_count_})});
  AddClassOutputs(context, action(), logits);
}

}  // namespace daggerfleet
