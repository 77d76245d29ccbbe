#include "daggerfleet/server/onnx/exported_graph.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/onnx/metadata.h"
#include "onnx/onnx_pb.h"

namespace daggerfleet {
namespace {

using OperandTable = absl::flat_hash_map<TensorName, GraphNode::Operand>;

// Moves the data out of `tensor`. Returns nullopt if it has another dtype, or the wrong size.
std::optional<GraphConstant> TakeConstant(onnx::TensorProto& tensor) {
  for (const std::string_view dtype : {"float32", "float64", "int64"}) {
    if (tensor.data_type() != GetOnnxType(dtype)) continue;
    auto size = static_cast<double>(GetDtypeSize(dtype));
    for (const int64_t dimension : tensor.dims())
      size *= static_cast<double>(std::max<int64_t>(dimension, 0));
    if (size == 0 || size != static_cast<double>(tensor.raw_data().size())) break;
    return GraphConstant{.dtype = dtype,
                         .shape = {tensor.dims().begin(), tensor.dims().end()},
                         .bytes = std::move(*tensor.mutable_raw_data())};
  }
  return std::nullopt;
}

GraphNode ConvertNode(const onnx::NodeProto& source, OperandTable& operands) {
  GraphNode node{.op_type = source.op_type()};
  for (const TensorName& input : source.input()) node.operands.push_back(operands[input]);
  for (const onnx::AttributeProto& attribute : source.attribute()) {
    if (!attribute.ints().empty())
      node.first_integers[attribute.name()] = static_cast<int32_t>(attribute.ints(0));
  }
  return node;
}

}  // namespace

std::vector<double> GraphConstant::ToDoubles() const {
  return AsDoubles(Value::FromBytes(dtype, bytes));
}

const GraphConstant* GraphNode::FindConstant(size_t index, size_t rank) const {
  const GraphConstant* constant = index < operands.size() ? operands[index].constant : nullptr;
  return constant != nullptr && constant->shape.size() == rank ? constant : nullptr;
}

const GraphNode* GraphNode::FindProducer(size_t index, std::string_view type) const {
  const GraphNode* producer = index < operands.size() ? operands[index].producer : nullptr;
  return producer != nullptr && producer->op_type == type ? producer : nullptr;
}

int32_t GraphNode::GetFirstInteger(std::string_view attribute) const {
  const auto entry = first_integers.find(attribute);
  return entry == first_integers.end() ? 0 : entry->second;
}

absl::StatusOr<std::unique_ptr<const ExportedGraph>> ExportedGraph::Parse(std::string_view file) {
  onnx::ModelProto model;
  if (!model.ParseFromString(file) || !model.has_graph())
    return InvalidArgument("not an ONNX file");
  std::optional<v1::Spaces> spaces = ReadSpacesMetadata(model);
  const auto is_generated = [](const onnx::TensorProto& tensor) {
    return tensor.name().starts_with(kGeneratedNamePrefix);
  };
  if (!spaces || model.producer_name() != kProducerName ||
      !std::ranges::all_of(model.graph().initializer(), is_generated)) {
    return InvalidArgument(
        "the file was not written by daggerfleet's built-in learner, so its weights cannot be "
        "loaded; to let it control the first round, publish it instead");
  }
  auto graph = std::make_unique<ExportedGraph>();
  graph->spaces = *std::move(spaces);
  graph->model = ReadModelMetadata(model);
  for (const onnx::ValueInfoProto& output : model.graph().output())
    graph->output_names.push_back(output.name());
  OperandTable operands;
  for (onnx::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    if (std::optional<GraphConstant> constant = TakeConstant(tensor))
      operands[tensor.name()].constant = &graph->constants.emplace_back(*std::move(constant));
  }
  for (const onnx::NodeProto& source : model.graph().node()) {
    const GraphNode& node = graph->nodes.emplace_back(ConvertNode(source, operands));
    for (const TensorName& output : source.output()) operands[output] = {.producer = &node};
  }
  return graph;
}

}  // namespace daggerfleet
