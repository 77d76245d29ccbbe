#include "daggerfleet/server/learner/model/model_inference.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "daggerfleet/core/data/image_layout.h"
#include "daggerfleet/core/data/space.h"

namespace daggerfleet {
namespace {

using Layer = v1::Config::Layer;
using Model = v1::Config::Model;

std::optional<Layer::Activation> FindActivation(const GraphNode& node) {
  if (node.op_type == "Sigmoid") return Layer::SILU;
  if (node.op_type == "Tanh") return Layer::TANH;
  if (node.op_type == "Relu") return Layer::RELU;
  return std::nullopt;
}

bool IsEncoderStart(const GraphNode& node) {
  return node.op_type == "Conv" || node.op_type == "MaxPool" ||
         node.op_type == "BatchNormalization";
}

// Returns [members, 1, units] if `node` adds the bias of a dense layer.
const GraphConstant* FindBias(const GraphNode& node) {
  return node.op_type == "Add" ? node.FindConstant(1, 3) : nullptr;
}

// `layer` may already have the activation and the normalization that follow the node.
void DescribeConvolution(const GraphNode& node, int member_count, Layer& layer) {
  const GraphConstant* weights = node.FindConstant(1, 4);
  if (weights == nullptr) return;
  layer.set_conv(static_cast<int32_t>(weights->shape[0] / member_count));
  if (weights->shape[2] != 3) layer.set_kernel(static_cast<int32_t>(weights->shape[2]));
  if (node.GetFirstInteger("strides") != 1) layer.set_stride(node.GetFirstInteger("strides"));
  layer.set_pad(node.GetFirstInteger("pads") > 0);
}

Layer DescribePooling(const GraphNode& node) {
  Layer layer;
  layer.set_pool(node.GetFirstInteger("kernel_shape"));
  if (node.GetFirstInteger("strides") != layer.pool())
    layer.set_stride(node.GetFirstInteger("strides"));
  return layer;
}

// Takes the nodes of the residual block that ends with `sum` from the end of `nodes`.
Layer TakeResidualBlock(const GraphNode& sum, int member_count,
                        std::vector<const GraphNode*>& nodes) {
  Layer block;
  if (const GraphNode* shortcut_node = sum.FindProducer(1, "Conv")) {
    Layer shortcut;
    DescribeConvolution(*shortcut_node, member_count, shortcut);
    block.set_residual(shortcut.conv());
    if (shortcut.stride() != 2) block.set_stride(std::max(shortcut.stride(), 1));
  }
  block.set_activation(Layer::LINEAR);
  for (int norm_count = 0; norm_count < 2 && !nodes.empty(); nodes.pop_back()) {
    if (nodes.back()->op_type == "BatchNormalization") ++norm_count;
    if (const auto activation = FindActivation(*nodes.back())) block.set_activation(*activation);
  }
  return block;
}

// Every encoder has the same layers, so only the first is read. It is read backwards, because only
// the sum at the end of a residual block distinguishes its nodes from those of other layers.
std::vector<Layer> InferImageLayers(const ExportedGraph& graph, int member_count) {
  std::vector<const GraphNode*> nodes;
  for (const GraphNode& node : graph.nodes | std::views::drop_while(std::not_fn(IsEncoderStart))) {
    if (node.op_type == "Transpose") break;
    nodes.push_back(&node);
  }
  std::vector<Layer> layers;
  Layer plain_convolution;
  plain_convolution.set_activation(Layer::LINEAR);
  for (Layer convolution = plain_convolution; !nodes.empty();) {
    const GraphNode& node = *nodes.back();
    nodes.pop_back();
    if (const auto activation = FindActivation(node)) {
      convolution.set_activation(*activation);
    } else if (node.op_type == "BatchNormalization") {
      convolution.set_norm(true);
    } else if (node.op_type == "MaxPool") {
      layers.push_back(DescribePooling(node));
    } else if (node.op_type == "Conv") {
      DescribeConvolution(node, member_count, convolution);
      layers.push_back(std::exchange(convolution, plain_convolution));
    } else if (node.op_type == "Add") {
      layers.push_back(TakeResidualBlock(node, member_count, nodes));
      convolution = plain_convolution;
    }
  }
  std::ranges::reverse(layers);
  return layers;
}

// Returns the hidden layers.
std::vector<Layer> InferDenseLayers(const ExportedGraph& graph) {
  std::vector<Layer> layers;
  for (const auto& [node, next] : graph.nodes | std::views::pairwise) {
    const GraphConstant* bias = FindBias(node);
    if (bias == nullptr) continue;
    Layer& layer = layers.emplace_back();
    layer.set_units(static_cast<int32_t>(bias->shape[2]));
    layer.set_activation(FindActivation(next).value_or(Layer::LINEAR));
  }
  if (!layers.empty()) layers.pop_back();
  return layers;
}

// The resizing of each image ends with a Reshape to [-1, channels, height, width].
void InferImage(const ExportedGraph& graph, Model& model) {
  std::vector<std::vector<double>> shapes;
  for (const GraphNode& node : graph.nodes) {
    if (IsEncoderStart(node) || FindBias(node) != nullptr) break;
    const GraphConstant* shape = node.op_type == "Reshape" ? node.FindConstant(1, 1) : nullptr;
    if (shape != nullptr && shape->shape[0] == 4) shapes.push_back(shape->ToDoubles());
  }
  if (shapes.empty()) return;
  // Without a common size, each image kept its own.
  const auto find_common_size = [&](int axis) {
    const bool is_common = std::ranges::all_of(
        shapes, [&](const auto& shape) { return shape[axis] == shapes[0][axis]; });
    return is_common && shapes[0][axis] > 0 && shapes[0][axis] <= INT32_MAX
               ? static_cast<int32_t>(shapes[0][axis])
               : 0;
  };
  v1::Config::Image& image = *model.mutable_image();
  image.set_height(find_common_size(2));
  image.set_width(find_common_size(3));
  image.set_grey(std::ranges::any_of(graph.nodes, [](const GraphNode& node) {
    const GraphConstant* weights = node.op_type == "MatMul" ? node.FindConstant(0, 2) : nullptr;
    return weights != nullptr && weights->shape == TensorShape{1, 3};
  }));
  // These files read a depth image as a vector, which is no longer the default.
  const auto& fields = graph.spaces.observation();
  const auto is_depth = [](const v1::Field& field) {
    return GetPixelLayout(field) && !GetImageLayout(field);
  };
  if (std::ranges::none_of(fields, is_depth)) return;
  for (const v1::Field& field : fields) {
    if (GetImageLayout(field)) image.add_fields(GetInputName(field));
  }
}

// Returns nullopt for the default loss of the action.
std::optional<Model::Loss> InferLoss(const ExportedGraph& graph, bool has_convolutions,
                                     bool is_linear) {
  if (std::ranges::contains(graph.output_names, "probabilities")) return Model::TRAIL;
  // Only DroNet's filter has an optional input.
  if (std::ranges::contains(graph.nodes, "If", &GraphNode::op_type)) return Model::DRONET;
  if (graph.spaces.action().kind() == v1::Field::BOX)
    return has_convolutions || is_linear ? std::optional(Model::SQUARED) : std::nullopt;
  const bool clips_margins = std::ranges::any_of(graph.nodes, [](const GraphNode& node) {
    const GraphNode* sum = node.op_type == "Clip" ? node.FindProducer(0, "Add") : nullptr;
    return sum != nullptr && FindBias(*sum) != nullptr;
  });
  return clips_margins ? std::optional(Model::HINGE) : std::nullopt;
}

}  // namespace

Model InferModelFromGraph(const ExportedGraph& graph) {
  Model model;
  model.set_members(1);
  for (const GraphNode& node : graph.nodes) {
    if (const GraphConstant* bias = FindBias(node))
      model.set_members(static_cast<int32_t>(bias->shape[0]));
  }
  for (const Layer& layer : InferImageLayers(graph, model.members())) *model.add_layers() = layer;
  const bool has_convolutions = !model.layers().empty();
  for (const Layer& layer : InferDenseLayers(graph)) *model.add_layers() = layer;
  InferImage(graph, model);
  if (const auto loss = InferLoss(graph, has_convolutions, model.layers().empty()))
    model.set_loss(*loss);
  return model;
}

}  // namespace daggerfleet
