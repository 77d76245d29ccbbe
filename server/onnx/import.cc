#include "daggerfleet/server/onnx/import.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/onnx/export.h"
#include "daggerfleet/server/onnx/metadata.h"
#include "onnx/onnx_pb.h"

namespace daggerfleet {
namespace {

using ValueInfos = google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>;

// The wrapper inherits the model's opset, so it uses only operators that are unchanged since this.
constexpr int kMinOpsetVersion = 11;
// Prepended to the model's tensor names, so that they cannot collide with the wrapper's.
constexpr std::string_view kModelPrefix = "model/";
constexpr int64_t kDynamicSize = -1;

// Visits `message` and every message nested in it. The protobuf parser has bounded the depth.
void VisitMessages(google::protobuf::Message& message,
                   absl::FunctionRef<void(google::protobuf::Message&)> visit) {
  visit(message);
  const auto& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      VisitMessages(*reflection.MutableMessage(&message, field), visit);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i)
      VisitMessages(*reflection.MutableRepeatedMessage(&message, field, i), visit);
  }
}

void PrefixTensorNames(onnx::GraphProto& graph) {
  // An empty name denotes an omitted optional operand.
  const auto add_prefix = [](std::string& name) {
    if (!name.empty()) name.insert(0, kModelPrefix);
  };
  VisitMessages(graph, [&](google::protobuf::Message& message) {
    if (auto* node = dynamic_cast<onnx::NodeProto*>(&message)) {
      std::ranges::for_each(*node->mutable_input(), add_prefix);
      std::ranges::for_each(*node->mutable_output(), add_prefix);
    } else if (auto* info = dynamic_cast<onnx::ValueInfoProto*>(&message)) {
      add_prefix(*info->mutable_name());
    } else if (auto* tensor = dynamic_cast<onnx::TensorProto*>(&message)) {
      add_prefix(*tensor->mutable_name());
    }
  });
}

std::string_view GetOriginalName(const onnx::ValueInfoProto& info) {
  return absl::StripPrefix(info.name(), kModelPrefix);
}

// Returns null if no tensor had `name` in the original model.
const onnx::ValueInfoProto* FindTensor(const ValueInfos& infos, std::string_view name) {
  const auto found = std::ranges::find(infos, name, GetOriginalName);
  return found == infos.end() ? nullptr : &*found;
}

// Returns an empty shape if the model declares none.
TensorShape GetDeclaredShape(const onnx::ValueInfoProto& info) {
  TensorShape shape;
  for (const auto& dim : info.type().tensor_type().shape().dim())
    shape.push_back(dim.has_dim_value() ? dim.dim_value() : kDynamicSize);
  return shape;
}

// Returns the number of elements in one row, or kDynamicSize if it is unknown or implausibly large.
int64_t GetRowWidth(const TensorShape& shape) {
  if (shape.empty()) return kDynamicSize;
  int64_t width = 1;
  for (const int64_t size : shape | std::views::drop(1)) {
    if (size < 0 || size > kMaxElements || width > kMaxElements) return kDynamicSize;
    width *= size;
  }
  return width;
}

absl::Status CheckInputShape(const onnx::ValueInfoProto& input, const v1::Field& field) {
  const TensorShape shape = GetDeclaredShape(input);
  const auto accepts = [](int64_t declared, int64_t size) {
    return declared < 0 || declared == size;
  };
  if (shape.empty() ||
      (shape[0] < 0 && std::ranges::equal(shape | std::views::drop(1), field.shape(), accepts))) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "input '%s' has the shape %s, but '%s' needs a batch axis of any size, then %s",
      GetOriginalName(input), FormatShape(shape), GetInputName(field), FormatShape(field.shape()));
}

// Feeds each of the model's inputs from the matching observation field, cast to the input's type.
absl::Status ConnectInputs(GraphBuilder& graph, const v1::Spaces& spaces,
                           const ValueInfos& model_inputs) {
  const auto& fields = spaces.observation();
  const bool ignore_names = model_inputs.size() == 1 && fields.size() == 1;
  for (const onnx::ValueInfoProto& input : model_inputs) {
    const auto field = ignore_names
                           ? fields.begin()
                           : std::ranges::find(fields, GetOriginalName(input), GetInputName);
    if (field == fields.end()) {
      return InvalidArgument(
          "input '%s' is not an observation field; the observation has %s", GetOriginalName(input),
          absl::StrJoin(
              fields | std::views::transform(GetInputName) | std::ranges::to<std::vector>(), ", "));
    }
    ABSL_RETURN_IF_ERROR(CheckInputShape(input, *field));
    const int64_t element_type = input.type().tensor_type().elem_type();
    graph.RenameTensor(graph.AddOp("Cast", {GetInputName(*field)}, {{"to", element_type}}),
                       input.name());
  }
  return absl::OkStatus();
}

// Adds the output `action` from the model's float64 `values`, which are the action's elements, or
// class scores if `has_scores`. In a Reshape, 0 copies the batch size.
void ConnectAction(GraphBuilder& graph, const v1::Field& action, TensorName values,
                   bool has_scores) {
  const int64_t element_count = GetElementCount(action);
  const auto add_bounds = [&](auto get_bound) {
    return graph.AddFloatVector("float64", element_count,
                                [&](int i) { return get_bound(action, i); });
  };
  const TensorName low = add_bounds(GetLowerBound);
  const TensorName high = add_bounds(GetUpperBound);
  if (has_scores) {
    const TensorName scores = graph.AddReshape(values, {0, element_count, -1});
    const TensorName indices = graph.AddOp("ArgMax", {scores}, {{"axis", 2}, {"keepdims", 0}});
    values = graph.AddOp("Add", {graph.AddCast(indices, "float64"), low});
  }
  values = graph.AddReshape(values, {0, element_count});
  if (!IsFloating(action.dtype())) values = graph.AddOp("Round", {values});
  values = graph.AddOp("Where", {graph.AddOp("Less", {values, low}), low, values});
  values = graph.AddOp("Where", {graph.AddOp("Greater", {values, high}), high, values});
  TensorShape shape = {0};
  shape.append_range(action.shape());
  graph.AddOutput(kActionOutput, action,
                  graph.AddCast(graph.AddReshape(values, shape), action.dtype()));
}

// Adds the output `doubt`: the model's own, or else 0. It is NaN in rows where one of the `width`
// elements of `values` is not finite, so that clamping the action cannot hide a diverged model.
void ConnectDoubt(GraphBuilder& graph, const TensorName& values, int64_t width,
                  const onnx::ValueInfoProto* model_doubt) {
  const TensorName zero_or_nan = graph.AddOp("Sub", {values, values});
  TensorName doubt =
      graph.AddOp("MatMul", {graph.AddReshape(graph.AddOp("Flatten", {zero_or_nan}), {0, -1}),
                             graph.AddVector(std::vector<double>(width, 1))});
  if (model_doubt != nullptr) {
    doubt = graph.AddOp(
        "Add", {doubt, graph.AddReshape(graph.AddCast(model_doubt->name(), "float64"), {-1})});
  }
  AddFloatOutput(graph, kDoubtOutput, {}, graph.AddCast(doubt, "float32"));
}

absl::Status ConnectOutputs(GraphBuilder& graph, const v1::Field& action,
                            const ValueInfos& model_outputs) {
  if (model_outputs.empty()) return InvalidArgument("expected at least one output, got none");
  const onnx::ValueInfoProto* output = FindTensor(model_outputs, kActionOutput);
  if (output == nullptr) output = &model_outputs[0];

  const TensorShape shape = GetDeclaredShape(*output);
  const int64_t width = GetRowWidth(shape);
  const int64_t element_count = GetElementCount(action);
  const bool has_scores = action.kind() != v1::Field::BOX && width > element_count &&
                          width == element_count * GetClassCount(action);
  if (width != kDynamicSize && width != element_count && !has_scores) {
    return InvalidArgument(
        "output '%s' has the shape %s, but the action needs a batch axis, then %s",
        GetOriginalName(*output), FormatShape(shape), FormatShape(action.shape()));
  }
  const TensorName values = graph.AddCast(output->name(), "float64");
  ConnectAction(graph, action, values, has_scores);
  ConnectDoubt(graph, values, has_scores ? width : element_count,
               FindTensor(model_outputs, kDoubtOutput));
  return absl::OkStatus();
}

// Replaces the inputs and outputs of `model_graph` with those of a policy for `spaces`.
absl::Status WrapGraph(const v1::Spaces& spaces, onnx::GraphProto& model_graph) {
  PrefixTensorNames(model_graph);
  ValueInfos inputs = std::exchange(*model_graph.mutable_input(), {});
  const ValueInfos outputs = std::exchange(*model_graph.mutable_output(), {});
  // Some exporters also list the weights as inputs.
  google::protobuf::erase_if(inputs, [&](const onnx::ValueInfoProto& input) {
    return std::ranges::contains(model_graph.initializer(), input.name(), &onnx::TensorProto::name);
  });

  // Nodes must be in topological order, so the model's go between the two parts of the wrapper.
  const auto model_nodes = std::exchange(*model_graph.mutable_node(), {});
  GraphBuilder graph(model_graph);
  AddObservationInputs(graph, spaces);
  ABSL_RETURN_IF_ERROR(ConnectInputs(graph, spaces, inputs));
  model_graph.mutable_node()->MergeFrom(model_nodes);
  return ConnectOutputs(graph, spaces.action(), outputs);
}

bool HasExternalData(onnx::ModelProto& model) {
  bool found = false;
  VisitMessages(model, [&](const google::protobuf::Message& message) {
    const auto* tensor = dynamic_cast<const onnx::TensorProto*>(&message);
    found |= tensor != nullptr && (tensor->data_location() == onnx::TensorProto::EXTERNAL ||
                                   tensor->external_data_size() > 0);
  });
  return found;
}

bool RequiresDoubt(const v1::Config::Gate& gate) {
  return gate.rule() != v1::Config::Gate::RANDOM && (gate.has_doubt() || gate.has_ask_rate());
}

// Returns the policy file. At most two copies of the weights exist at a time.
absl::StatusOr<std::string> ConvertToPolicyFile(const store::RunDefinition& run, int64_t version,
                                                std::string file) {
  onnx::ModelProto model;
  if (!model.ParseFromString(std::string(std::move(file))) || !model.has_graph())
    return InvalidArgument("not an ONNX file");
  if (HasExternalData(model))
    return InvalidArgument("the weights are stored in other files; save the model as one file");
  for (const auto& opset : model.opset_import()) {
    if (opset.domain().empty() && opset.version() < kMinOpsetVersion) {
      return InvalidArgument("expected opset %d or later, got %d", kMinOpsetVersion,
                             opset.version());
    }
  }
  if (RequiresDoubt(run.config().gate()) &&
      !std::ranges::contains(model.graph().output(), std::string_view(kDoubtOutput),
                             &onnx::ValueInfoProto::name)) {
    return InvalidArgument(
        "the run's gate needs an output `doubt`; publish a list of modules to form an ensemble");
  }
  // Wrapping a policy again would drop its control filter and its extra outputs.
  if (!IsPolicyForSpaces(model, run.spaces())) {
    ABSL_RETURN_IF_ERROR(WrapGraph(run.spaces(), *model.mutable_graph()));
  }
  SetPolicyMetadata(run, version, model);
  return model.SerializeAsString();
}

}  // namespace

absl::StatusOr<Policy> ImportOnnxModel(const store::RunDefinition& run, int64_t version,
                                       std::string file) {
  absl::StatusOr<std::string> converted = ConvertToPolicyFile(run, version, std::move(file));
  absl::StatusOr<Policy> policy =
      converted.ok() ? Policy::FromBytes(*std::move(converted)) : converted.status();
  return policy.ok() ? policy : PrefixError("model", policy.status());
}

}  // namespace daggerfleet
