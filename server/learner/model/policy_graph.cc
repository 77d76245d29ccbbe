#include "daggerfleet/server/learner/model/policy_graph.h"

#include <vector>

#include "daggerfleet/server/learner/model/input_graph.h"
#include "daggerfleet/server/onnx/export.h"

namespace daggerfleet {
namespace {

// Adds the encoders and the dense layers. Each node computes all members at once, so the number of
// nodes does not depend on the size of the ensemble.
class NetworkGraphBuilder {
 public:
  NetworkGraphBuilder(GraphBuilder& graph, const ModelSpec& model,
                      std::span<const float> parameters)
      : graph_(graph), model_(model), member_count_(model.member_count), parameters_(parameters) {}

  // Returns the last layer's outputs as [members, batch, output width].
  TensorName AddNetwork(const EncodedInputs& inputs) {
    TensorName values;
    for (const DenseLayer& layer : model_.layers) {
      values = values.empty() ? AddFirstProduct(inputs)
                              : AddProduct(values, layer, /*first_row=*/0, layer.input_width);
      const TensorName bias =
          graph_.AddConstant(GatherParameters(layer.bias_offset(), layer.output_width),
                             {member_count_, 1, layer.output_width});
      values = AddActivation(layer.activation, graph_.AddOp("Add", {values, bias}));
    }
    return values;
  }

 private:
  // The members' feature maps are concatenated along the channel axis, as the groups of a grouped
  // convolution. Until the first stage with weights, all members share a single copy.
  struct FeatureMaps {
    TensorName tensor;
    bool is_shared;
  };

  // Concatenates the same range of every member's parameters.
  std::vector<float> GatherParameters(int64_t offset, int64_t count) const {
    std::vector<float> values;
    for (int64_t member = 0; member < member_count_; ++member)
      values.append_range(parameters_.subspan(member * model_.parameter_count() + offset, count));
    return values;
  }

  TensorName AddActivation(Activation activation, const TensorName& values) {
    switch (activation) {
      case Activation::kSilu:
        return graph_.AddOp("Mul", {values, graph_.AddOp("Sigmoid", {values})});
      case Activation::kTanh:
        return graph_.AddOp("Tanh", {values});
      case Activation::kRelu:
        return graph_.AddOp("Relu", {values});
      case Activation::kNone:
        break;
    }
    return values;
  }

  std::vector<float> GatherWeightRows(const DenseLayer& layer, int64_t first_row,
                                      int64_t row_count) const {
    return GatherParameters(layer.weight_offset + first_row * layer.output_width,
                            row_count * layer.output_width);
  }

  // Multiplies `values` by `row_count` rows of the layer's weight matrix.
  TensorName AddProduct(const TensorName& values, const DenseLayer& layer, int64_t first_row,
                        int64_t row_count) {
    const TensorName weights = graph_.AddConstant(GatherWeightRows(layer, first_row, row_count),
                                                  {member_count_, row_count, layer.output_width});
    return graph_.AddOp("MatMul", {values, weights});
  }

  // Like AddProduct() for `inputs.dense`, whose remaining gains are folded into the weights.
  TensorName AddDenseProduct(const EncodedInputs& inputs, const DenseLayer& layer) {
    const int64_t row_count = std::ssize(inputs.dense_gains);
    std::vector<float> weights = GatherWeightRows(layer, /*first_row=*/0, row_count);
    for (int64_t i = 0; i < std::ssize(weights); ++i)
      weights[i] *= inputs.dense_gains[i / layer.output_width % row_count];
    return graph_.AddOp(
        "MatMul", {inputs.dense,
                   graph_.AddConstant(weights, {member_count_, row_count, layer.output_width})});
  }

  // Like AddProduct() for a binary vector: sums the weight rows at `input.indices`. The padding
  // index, -1, selects an extra last row of zeros.
  TensorName AddSparseProduct(const EncodedInputs::SparseInput& input, const DenseLayer& layer,
                              int64_t first_row) {
    const TensorShape table_shape = {input.width + 1, member_count_ * layer.output_width};
    std::vector<float> table;
    for (int64_t row = first_row; row < first_row + input.width; ++row)
      table.append_range(GatherWeightRows(layer, row, 1));
    table.resize(table_shape[0] * table_shape[1]);
    const TensorName rows =
        graph_.AddOp("Gather", {graph_.AddConstant(table, table_shape), input.indices});
    const TensorName sums = graph_.AddReduction("ReduceSum", rows, {1});
    return graph_.AddTranspose(graph_.AddReshape(sums, {-1, member_count_, layer.output_width}),
                               {1, 0, 2});
  }

  // Computes the first layer's product as a sum over the inputs, each with its own weight rows.
  TensorName AddFirstProduct(const EncodedInputs& inputs) {
    const DenseLayer& layer = model_.layers.front();
    TensorName sum;
    int64_t next_row = 0;
    const auto accumulate = [&](const TensorName& product, int64_t row_count) {
      sum = sum.empty() ? product : graph_.AddOp("Add", {sum, product});
      next_row += row_count;
    };
    if (!inputs.dense_gains.empty())
      accumulate(AddDenseProduct(inputs, layer), std::ssize(inputs.dense_gains));
    for (const EncodedInputs::SparseInput& input : inputs.sparse)
      accumulate(AddSparseProduct(input, layer, next_row), input.width);
    for (size_t i = 0; i < inputs.images.size(); ++i) {
      const ImageEncoder& encoder = model_.image_encoders[i];
      const TensorName features = AddImageEncoder(encoder, inputs.images[i]);
      const int64_t width = encoder.output().size();
      accumulate(AddProduct(features, layer, next_row, width), width);
    }
    return sum;
  }

  // Returns feature maps in which each member has its own channels.
  TensorName AddMemberCopies(const FeatureMaps& maps) {
    if (!maps.is_shared) return maps.tensor;
    return graph_.AddOp("Concat", std::vector(member_count_, maps.tensor), {{"axis", 1}});
  }

  FeatureMaps AddConvolution(const EncoderStage& stage, const FeatureMaps& input) {
    const std::vector<float> stored =
        GatherParameters(stage.weight_offset, stage.output.channels * stage.fan_in());
    std::vector<float> reordered(stored.size());
    for (int64_t i = 0; i < std::ssize(stored); ++i)
      reordered[stage.GetOnnxWeightIndex(i)] = stored[i];
    const TensorName weights =
        graph_.AddConstant(reordered, {member_count_ * stage.output.channels, stage.input_channels,
                                       stage.kernel_size, stage.kernel_size});
    const TensorName bias =
        graph_.AddVector(GatherParameters(stage.bias_offset(), stage.output.channels));
    return {.tensor = graph_.AddOp("Conv", {input.tensor, weights, bias},
                                   {{"group", input.is_shared ? 1 : member_count_},
                                    {"strides", TensorShape(2, stage.stride)},
                                    {"pads", TensorShape(4, stage.padding)}}),
            .is_shared = false};
  }

  FeatureMaps AddBatchNorm(const EncoderStage& stage, const FeatureMaps& input) {
    const int64_t channels = stage.output.channels;
    const int64_t mean_offset = model_.weight_count() + stage.statistics_offset;
    std::vector<TensorName> operands = {AddMemberCopies(input)};
    for (const int64_t offset :
         {stage.weight_offset, stage.bias_offset(), mean_offset, mean_offset + channels}) {
      operands.push_back(graph_.AddVector(GatherParameters(offset, channels)));
    }
    return {.tensor = graph_.AddOp("BatchNormalization", operands), .is_shared = false};
  }

  // Returns [members, batch, features].
  TensorName AddImageEncoder(const ImageEncoder& encoder, const TensorName& image) {
    FeatureMaps maps{.tensor = image, .is_shared = true};
    FeatureMaps residual_input = maps;
    for (const EncoderStage& stage : encoder.stages) {
      switch (stage.kind) {
        case EncoderStage::kConvolution:
          maps = AddConvolution(stage, maps);
          break;
        case EncoderStage::kMaxPool:
          maps.tensor = graph_.AddOp("MaxPool", {maps.tensor},
                                     {{"kernel_shape", TensorShape(2, stage.kernel_size)},
                                      {"strides", TensorShape(2, stage.stride)}});
          break;
        case EncoderStage::kBatchNorm:
          maps = AddBatchNorm(stage, maps);
          break;
        case EncoderStage::kActivation:
          maps.tensor = AddActivation(stage.activation, maps.tensor);
          break;
        case EncoderStage::kResidualStart:
          residual_input = maps;
          break;
        case EncoderStage::kResidualEnd:
          maps.tensor =
              graph_.AddOp("Add", {maps.tensor, AddConvolution(stage, residual_input).tensor});
          break;
      }
    }
    const FeatureMapShape& shape = encoder.output();
    const TensorName by_member = graph_.AddReshape(
        AddMemberCopies(maps), {-1, member_count_, shape.channels, shape.height * shape.width});
    return graph_.AddReshape(graph_.AddTranspose(by_member, {1, 0, 3, 2}),
                             {member_count_, -1, shape.size()});
  }

  GraphBuilder& graph_;
  const ModelSpec& model_;
  const int64_t member_count_;
  const std::span<const float> parameters_;
};

}  // namespace

std::string BuildPolicyFile(const store::RunDefinition& run, int64_t version,
                            const ModelSpec& model, const Normalization& normalization,
                            std::span<const float> parameters) {
  return ExportPolicy(run, version, [&](GraphBuilder& graph) {
    const EncodedInputs inputs = AddInputEncoding(graph, run.spaces(), model, normalization);
    const TensorName outputs = NetworkGraphBuilder(graph, model, parameters).AddNetwork(inputs);
    model.head->AddOutputs({.graph = graph,
                            .member_count = model.member_count,
                            .scaling = normalization.scaling,
                            .novelty = inputs.novelty},
                           outputs);
  });
}

}  // namespace daggerfleet
