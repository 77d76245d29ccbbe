#include "daggerfleet/server/learner/model/heads/trail_head.h"

#include <cmath>

#include "daggerfleet/server/learner/model/heads/output_graph.h"
#include "daggerfleet/server/onnx/export.h"

namespace daggerfleet {
namespace {

// Maps the last axis from (left, straight, right) to (steering), or to (steering, speed).
TensorName AddControlRule(GraphBuilder& graph, const TensorName& probabilities, bool with_speed) {
  const TensorName rule = with_speed ? graph.AddConstant<float>({-1, 0, 0, 1, 1, 0}, {3, 2})
                                     : graph.AddConstant<float>({-1, 0, 1}, {3, 1});
  return graph.AddOp("MatMul", {probabilities, rule});
}

}  // namespace

bool TrailHead::SupportsAction(const v1::Field& action) {
  if (action.kind() == v1::Field::BOX) return IsSteeringBox(action);
  return GetElementCount(action) == 1 && GetClassCount(action) == kClassCount;
}

void TrailHead::AddOutputs(const HeadGraph& context, const TensorName& member_outputs) const {
  GraphBuilder& graph = context.graph;
  const TensorName probabilities = is_discrete()
                                       ? AddClassOutputs(context, action(), member_outputs)
                                       : AddBoxOutputs(context, member_outputs);
  // A tensor that is an output cannot feed another node, so each use computes its own mean.
  const auto add_mean_probabilities = [&] {
    return graph.AddReshape(AddEnsembleMean(graph, probabilities), {-1, kClassCount});
  };
  AddFloatOutput(graph, kProbabilitiesOutput, {kClassCount}, add_mean_probabilities());
  if (is_discrete()) {
    AddFloatOutput(graph, kControlOutput, {2},
                   AddControlRule(graph, add_mean_probabilities(), /*with_speed=*/true));
  }
}

TensorName TrailHead::AddBoxOutputs(const HeadGraph& context, const TensorName& logits) const {
  GraphBuilder& graph = context.graph;
  TensorName probabilities = graph.AddOp("Softmax", {logits});
  const TensorName controls = AddControlRule(graph, probabilities, has_speed());
  const TensorName mean = AddEnsembleMean(graph, controls);
  AddBoundedActionOutput(graph, action(), AddDenormalization(context, action(), mean),
                         GetComputeDtype(action()));
  AddDoubtOutput(context, action(), controls, mean);
  return probabilities;
}

MetricSpec TrailHead::GetMetricSpec(int64_t element) const {
  MetricSpec spec = SteeringHead::GetMetricSpec(element);
  if (!is_discrete() && element == kSteering) {
    spec.classify = [to_unit_interval = MakeUnitIntervalMap(element)](double steering) {
      return std::llround((kClassCount - 1) * to_unit_interval(steering));
    };
  }
  return spec;
}

}  // namespace daggerfleet
