#include "daggerfleet/server/learner/model/heads/regression_head.h"

#include <algorithm>
#include <cmath>

#include "daggerfleet/server/learner/model/heads/output_graph.h"
#include "daggerfleet/server/onnx/export.h"

namespace daggerfleet {
namespace {

bool HasFiniteBound(const v1::Field& action) {
  const auto is_finite = [](double bound) { return std::isfinite(bound); };
  return std::ranges::any_of(action.low(), is_finite) ||
         std::ranges::any_of(action.high(), is_finite);
}

}  // namespace

void RegressionHead::AddOutputs(const HeadGraph& context, const TensorName& member_outputs) const {
  const TensorName mean = AddEnsembleMean(context.graph, member_outputs);
  AddBoundedActionOutput(context.graph, action(), AddDenormalization(context, action(), mean),
                         GetComputeDtype(action()));
  if (HasFiniteBound(action())) {
    AddBoundedDoubtOutput(context, member_outputs);
  } else {
    AddDoubtOutput(context, action(), member_outputs, mean);
  }
}

// With w = kOutOfBoundsWeight, clamp(x) + w (x - clamp(x)) = (1 - w) (clamp(x) + x w / (1 - w)).
// The second form needs fewer nodes, because the factor 1 - w merges into the doubt's gain.
void RegressionHead::AddBoundedDoubtOutput(const HeadGraph& context,
                                           const TensorName& member_outputs) const {
  GraphBuilder& graph = context.graph;
  const auto add_scaled_bounds = [&](auto get_bound) {
    return graph.AddFloatVector("float32", target_count(), [&](int i) {
      return (get_bound(action(), i) - context.scaling.action_mean(i)) /
             context.scaling.action_scale(i);
    });
  };
  TensorName clamped = graph.AddOp("Max", {member_outputs, add_scaled_bounds(GetLowerBound)});
  clamped = graph.AddOp("Min", {clamped, add_scaled_bounds(GetUpperBound)});
  const TensorName leak = graph.AddOp(
      "Mul", {member_outputs, graph.AddScalar(kOutOfBoundsWeight / (1 - kOutOfBoundsWeight))});
  const TensorName values = graph.AddOp("Add", {clamped, leak});
  AddDoubtOutput(context, action(), values, AddEnsembleMean(graph, values), 1 - kOutOfBoundsWeight);
}

}  // namespace daggerfleet
