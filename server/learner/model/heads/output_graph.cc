#include "daggerfleet/server/learner/model/heads/output_graph.h"

#include <algorithm>
#include <cmath>

#include "daggerfleet/server/onnx/export.h"

namespace daggerfleet {
namespace {

constexpr float kAbsentClassLogit = -1e9F;

}  // namespace

std::string_view GetComputeDtype(const v1::Field& action) {
  return NeedsFloat64(action) ? "float64" : "float32";
}

std::vector<float> MakeClassMask(const v1::Field& action) {
  const int64_t max_class_count = GetClassCount(action);
  std::vector<float> mask;
  for (int64_t i = 0, target_count = GetElementCount(action); i < target_count; ++i) {
    const auto class_count =
        static_cast<int64_t>(GetUpperBound(action, i) - GetLowerBound(action, i)) + 1;
    mask.resize(i * max_class_count + class_count, 0);
    mask.resize((i + 1) * max_class_count, kAbsentClassLogit);
  }
  return mask;
}

TensorName AddEnsembleMean(GraphBuilder& graph, const TensorName& member_values) {
  return graph.AddReduction("ReduceMean", member_values, {0});
}

TensorName AddDenormalization(const HeadGraph& context, const v1::Field& action,
                              const TensorName& targets) {
  GraphBuilder& graph = context.graph;
  const std::string_view dtype = GetComputeDtype(action);
  const auto add_vector = [&](const google::protobuf::RepeatedField<double>& values) {
    return graph.AddFloatVector(dtype, values.size(), [&](int i) { return values[i]; });
  };
  TensorName values = graph.AddCastIfNeeded(targets, "float32", dtype);
  values = graph.AddOp("Mul", {values, add_vector(context.scaling.action_scale())});
  return graph.AddOp("Add", {values, add_vector(context.scaling.action_mean())});
}

void AddDoubtOutput(const HeadGraph& context, const v1::Field& action,
                    const TensorName& member_values, const TensorName& mean, float gain) {
  GraphBuilder& graph = context.graph;
  const TensorShape axes =
      action.kind() == v1::Field::BOX ? TensorShape{0, 2} : TensorShape{0, 2, 3};
  const TensorName norm =
      graph.AddReduction("ReduceL2", graph.AddOp("Sub", {member_values, mean}), axes);
  const auto term_count = static_cast<float>(context.member_count * GetElementCount(action));
  TensorName doubt = graph.AddOp("Mul", {norm, graph.AddScalar(gain / std::sqrt(term_count))});
  if (!context.novelty.empty()) doubt = graph.AddOp("Add", {doubt, context.novelty});
  AddFloatOutput(graph, kDoubtOutput, {}, doubt);
}

TensorName AddClassOutputs(const HeadGraph& context, const v1::Field& action,
                           const TensorName& logits) {
  GraphBuilder& graph = context.graph;
  const int64_t target_count = GetElementCount(action);
  const int64_t class_count = GetClassCount(action);
  TensorName masked_logits =
      graph.AddReshape(logits, {context.member_count, -1, target_count, class_count});
  if (const std::vector<float> mask = MakeClassMask(action);
      std::ranges::contains(mask, kAbsentClassLogit)) {
    masked_logits =
        graph.AddOp("Add", {masked_logits, graph.AddConstant(mask, {target_count, class_count})});
  }
  TensorName probabilities = graph.AddOp("Softmax", {masked_logits});
  const TensorName mean = AddEnsembleMean(graph, probabilities);
  const TensorName indices = graph.AddOp("ArgMax", {mean}, {{"axis", 2}, {"keepdims", 0}});
  const TensorName classes = graph.AddOp("Add", {indices, graph.AddLowestClasses(action)});
  AddActionOutput(graph, action, graph.AddCastIfNeeded(classes, "int64", action.dtype()));
  AddDoubtOutput(context, action, probabilities, mean);
  return probabilities;
}

}  // namespace daggerfleet
