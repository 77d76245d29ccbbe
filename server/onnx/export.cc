#include "daggerfleet/server/onnx/export.h"

#include <cmath>

#include "daggerfleet/core/data/space.h"
#include "daggerfleet/server/onnx/metadata.h"
#include "onnx/onnx_pb.h"

namespace daggerfleet {
namespace {

// Robots often have old runtimes. ONNX Runtime has supported both versions since release 1.13.
constexpr int kIrVersion = 8;
constexpr int kOpsetVersion = 17;

}  // namespace

std::string ExportPolicy(const store::RunDefinition& run, int64_t version,
                         absl::FunctionRef<void(GraphBuilder&)> add_model) {
  onnx::ModelProto model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name(kProducerName);
  model.add_opset_import()->set_version(kOpsetVersion);
  model.mutable_graph()->set_name("policy");
  GraphBuilder graph(*model.mutable_graph());
  AddObservationInputs(graph, run.spaces());
  add_model(graph);
  AddModelMetadata(run.config().model(), model);
  SetPolicyMetadata(run, version, model);
  return model.SerializeAsString();
}

void AddObservationInputs(GraphBuilder& graph, const v1::Spaces& spaces) {
  for (const v1::Field& field : spaces.observation()) graph.AddInput(GetInputName(field), field);
}

void AddActionOutput(GraphBuilder& graph, const v1::Field& action, const TensorName& values) {
  TensorShape shape = {-1};
  shape.append_range(action.shape());
  graph.AddOutput(kActionOutput, action,
                  action.shape_size() == 1 ? values : graph.AddReshape(values, shape));
}

void AddBoundedActionOutput(GraphBuilder& graph, const v1::Field& action, TensorName values,
                            std::string_view dtype) {
  if (!IsFloating(action.dtype())) values = graph.AddOp("Round", {values});
  if (dtype == "float32" && action.low_size() == 1 && action.high_size() == 1) {
    // One node instead of two: each node takes about as long to run as a small layer.
    values = graph.AddClip(values, static_cast<float>(action.low(0)),
                           static_cast<float>(action.high(0)));
  } else {
    const auto add_bounds = [&](auto get_bound) {
      return graph.AddFloatVector(dtype, GetElementCount(action),
                                  [&](int i) { return get_bound(action, i); });
    };
    values = graph.AddOp("Max", {values, add_bounds(GetLowerBound)});
    values = graph.AddOp("Min", {values, add_bounds(GetUpperBound)});
  }
  AddActionOutput(graph, action, graph.AddCastIfNeeded(values, dtype, action.dtype()));
}

void AddFloatOutput(GraphBuilder& graph, const TensorName& name, const TensorShape& shape,
                    const TensorName& values) {
  graph.AddOutput(name, Box(shape, -INFINITY, INFINITY), values);
}

}  // namespace daggerfleet
