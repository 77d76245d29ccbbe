#include "daggerfleet/server/learner/model/initial_weights.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/learner/model/input_graph.h"

namespace daggerfleet {
namespace {

using ConstantQueue = std::deque<const GraphConstant*>;

absl::Status MakeMismatchError(std::string_view part) {
  return InvalidArgument("the graph was modified or is damaged: cannot read its %s", part);
}

// `constant` may be null. Returns its values if it has `count` of them, all finite.
absl::StatusOr<std::vector<double>> ReadValues(const GraphConstant* constant, int64_t count,
                                               std::string_view part) {
  std::vector<double> values;
  if (constant != nullptr) values = constant->ToDoubles();
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (std::ssize(values) != count || !std::ranges::all_of(values, is_finite))
    return MakeMismatchError(part);
  return values;
}

absl::StatusOr<std::vector<double>> TakeValues(ConstantQueue& queue, int64_t count,
                                               std::string_view part) {
  if (queue.empty()) return MakeMismatchError(part);
  const GraphConstant* constant = queue.front();
  queue.pop_front();
  return ReadValues(constant, count, part);
}

// The constants of a graph by their purpose, each in the order of the nodes.
struct SortedConstants {
  explicit SortedConstants(const ExportedGraph& graph);
  void AddNode(const GraphNode& node);

  ConstantQueue parameters;
  ConstantQueue input_means;
  ConstantQueue depth_scalings;
  // The node that multiplies the first dense layer's weights by the first of its inputs.
  const GraphNode* first_product = nullptr;
  // The node that adds the labels' means to the product of the outputs and the labels' scales.
  const GraphNode* denormalization = nullptr;
};

SortedConstants::SortedConstants(const ExportedGraph& graph) {
  for (const GraphNode& node : graph.nodes) AddNode(node);
}

void SortedConstants::AddNode(const GraphNode& node) {
  const std::string& type = node.op_type;
  const GraphConstant* vector = node.FindConstant(1, 1);
  const GraphConstant* tensor = node.FindConstant(1, 3);
  if (type == "Conv" || type == "BatchNormalization") {
    for (size_t i = 1; i < node.operands.size(); ++i)
      parameters.push_back(node.operands[i].constant);
  } else if (type == "Gather" && node.FindConstant(0, 2) != nullptr) {
    parameters.push_back(node.FindConstant(0, 2));
  } else if (tensor != nullptr) {
    (type == "MatMul" || type == "Add" ? parameters : depth_scalings).push_back(tensor);
    if (type == "MatMul" && first_product == nullptr) first_product = &node;
  } else if (vector != nullptr && vector->dtype != "int64") {
    if (type == "Sub") input_means.push_back(vector);
    if (type == "Add" && node.FindProducer(0, "Mul") != nullptr) denormalization = &node;
  }
}

// The inverse of the NetworkGraphBuilder in policy_graph.cc, whose order it follows.
class ParameterReader {
 public:
  ParameterReader(const ModelSpec& model, ConstantQueue constants)
      : model_(model),
        constants_(std::move(constants)),
        parameters_(model.member_count * model.parameter_count()) {}

  absl::StatusOr<std::vector<float>> ReadParameters() && {
    for (const DenseLayer& layer : model_.layers) {
      ABSL_RETURN_IF_ERROR(
          &layer == &model_.layers.front()
              ? ReadFirstWeights(layer)
              : ReadRange(layer.weight_offset, layer.input_width * layer.output_width));
      ABSL_RETURN_IF_ERROR(ReadRange(layer.bias_offset(), layer.output_width));
    }
    if (!constants_.empty()) return MakeMismatchError("weights");
    return std::move(parameters_);
  }

 private:
  // Reads a constant of `size` elements, of which element get_index(member, i) is parameter
  // `offset` + i of the member.
  template <typename IndexFunction>
  absl::Status ReadPermuted(int64_t size, int64_t offset, int64_t count, IndexFunction get_index) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<double> values,
                          TakeValues(constants_, size, "weights"));
    for (int64_t member = 0; member < model_.member_count; ++member) {
      for (int64_t i = 0; i < count; ++i)
        parameters_[member * model_.parameter_count() + offset + i] =
            static_cast<float>(values[get_index(member, i)]);
    }
    return absl::OkStatus();
  }

  absl::Status ReadRange(int64_t offset, int64_t count) {
    return ReadPermuted(model_.member_count * count, offset, count,
                        [&](int64_t member, int64_t i) { return member * count + i; });
  }

  absl::Status ReadFirstWeights(const DenseLayer& layer) {
    const int64_t units = layer.output_width;
    const auto sparse_input =
        std::ranges::find(model_.encoding.inputs, InputSpec::kSparseBinary, &InputSpec::role);
    int64_t row = sparse_input == model_.encoding.inputs.end() ? model_.encoding.vector_width
                                                               : sparse_input->offset;
    if (row > 0) ABSL_RETURN_IF_ERROR(ReadRange(layer.weight_offset, row * units));
    for (const InputSpec& input : model_.encoding.inputs) {
      const int64_t offset = layer.weight_offset + row * units;
      if (input.role == InputSpec::kSparseBinary) {
        // The table is [rows + 1, members, units].
        const int64_t row_size = model_.member_count * units;
        ABSL_RETURN_IF_ERROR(ReadPermuted((input.width + 1) * row_size, offset, input.width * units,
                                          [&](int64_t member, int64_t i) {
                                            return i / units * row_size + member * units +
                                                   i % units;
                                          }));
        row += input.width;
      } else if (input.role == InputSpec::kImage) {
        const ImageEncoder& encoder = model_.image_encoders[input.offset];
        for (const EncoderStage& stage : encoder.stages) ABSL_RETURN_IF_ERROR(ReadStage(stage));
        ABSL_RETURN_IF_ERROR(ReadRange(offset, encoder.output().size() * units));
        row += encoder.output().size();
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadStage(const EncoderStage& stage) {
    const int64_t channels = stage.output.channels;
    if (stage.has_convolution()) {
      const int64_t count = channels * stage.fan_in();
      ABSL_RETURN_IF_ERROR(ReadPermuted(
          model_.member_count * count, stage.weight_offset, count,
          [&](int64_t member, int64_t i) { return stage.GetOnnxWeightIndex(member * count + i); }));
      return ReadRange(stage.bias_offset(), channels);
    }
    if (stage.kind != EncoderStage::kBatchNorm) return absl::OkStatus();
    const int64_t mean_offset = model_.weight_count() + stage.statistics_offset;
    for (const int64_t offset :
         {stage.weight_offset, stage.bias_offset(), mean_offset, mean_offset + channels})
      ABSL_RETURN_IF_ERROR(ReadRange(offset, channels));
    return absl::OkStatus();
  }

  const ModelSpec& model_;
  ConstantQueue constants_;
  std::vector<float> parameters_;
};

// clamp(centered * inner_gains, -bound, bound) * outer_gains, for each dense input.
struct InputTerm {
  std::vector<double> inner_gains;
  double bound = INFINITY;
  std::vector<double> outer_gains;
};

// Reads the term that is operand `index` of `consumer`. Only its inner product is mandatory.
absl::StatusOr<InputTerm> ReadInputTerm(const GraphNode* consumer, size_t index, int64_t width) {
  const auto read_gains = [&](const GraphNode* product) -> absl::StatusOr<std::vector<double>> {
    const GraphConstant* gains = product == nullptr ? nullptr : product->FindConstant(1, 1);
    if (gains == nullptr || gains->shape[0] < width) return MakeMismatchError("input scaling");
    return ReadValues(gains, gains->shape[0], "input scaling");
  };
  InputTerm term{.outer_gains = std::vector<double>(width, 1)};
  if (const GraphNode* product = consumer->FindProducer(index, "Mul");
      product != nullptr && product->FindProducer(0, "Clip") != nullptr) {
    ABSL_ASSIGN_OR_RETURN(term.outer_gains, read_gains(product));
    consumer = product;
    index = 0;
  }
  if (const GraphNode* clip = consumer->FindProducer(index, "Clip")) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<double> bound,
                          ReadValues(clip->FindConstant(2, 0), 1, "input limits"));
    term.bound = bound.front();
    consumer = clip;
    index = 0;
  }
  ABSL_ASSIGN_OR_RETURN(term.inner_gains, read_gains(consumer->FindProducer(index, "Mul")));
  return term;
}

// Multiplies every member's weights of input `column` by `factor`. Returns false if all were 0.
bool ScaleInputWeights(const ModelSpec& model, int64_t column, double factor,
                       std::span<float> parameters) {
  const DenseLayer& layer = model.layers.front();
  bool has_weight = false;
  for (int64_t member = 0; member < model.member_count; ++member) {
    const int64_t offset =
        member * model.parameter_count() + layer.weight_offset + column * layer.output_width;
    for (float& weight : parameters.subspan(offset, layer.output_width)) {
      has_weight |= weight != 0;
      weight = static_cast<float>(weight * factor);
    }
  }
  return has_weight;
}

// Reads the gains, limits and tails of the normalized inputs, and unfolds the gains from the
// weights.
absl::Status ReadInputGains(const GraphNode& first_product, const v1::Spaces& spaces,
                            const ModelSpec& model, InitialWeights& result) {
  const int64_t width = model.encoding.normalized_width;
  const GraphNode* sum_with_tails = first_product.FindProducer(0, "Add");
  ABSL_ASSIGN_OR_RETURN(
      const InputTerm term,
      ReadInputTerm(sum_with_tails != nullptr ? sum_with_tails : &first_product, 0, width));
  const bool is_folded = sum_with_tails == nullptr && term.bound == kScaledLimit;
  InitialNormalization& normalization = result.normalization;
  for (const InputSpec& input : model.encoding.inputs) {
    if (input.role != InputSpec::kNormalized) continue;
    for (int64_t column = input.offset; column < input.offset + input.width; ++column) {
      const double inner_gain = term.inner_gains[column];
      const double limit =
          inner_gain > 0 ? std::min<double>(term.bound, kInputLimit) / inner_gain : 0;
      double gain = inner_gain * term.outer_gains[column];
      if (is_folded && limit > 0) {
        const bool is_one_hot = IsOneHot(spaces.observation(input.field_index));
        gain = is_one_hot ? 1 : kInputLimit / limit;
        const bool has_weight =
            ScaleInputWeights(model, column, inner_gain / gain, result.parameters);
        if (!has_weight && !is_one_hot) gain = 0;  // A constant input.
      }
      normalization.scaling.add_input_gain(static_cast<float>(gain));
      normalization.input_limit.push_back(static_cast<float>(limit));
    }
  }
  if (sum_with_tails == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const InputTerm tails, ReadInputTerm(sum_with_tails, 1, width));
  for (int64_t column = 0; column < width; ++column) {
    const double gain = tails.inner_gains[column] * tails.outer_gains[column];
    if (gain <= 0) continue;
    normalization.input_tails.push_back(
        {.column = column,
         .limit = static_cast<float>(tails.bound / tails.inner_gains[column]),
         .gain = static_cast<float>(gain)});
  }
  return absl::OkStatus();
}

// Reads the means of the normalized inputs, and the scaling of the depth images.
absl::Status ReadInputOffsets(const v1::Spaces& spaces, const EncodingSpec& encoding,
                              SortedConstants& constants, InitialNormalization& normalization) {
  for (const InputSpec& input : encoding.inputs) {
    if (input.is_depth_image()) {
      DepthScaling& scaling = normalization.depth_images.emplace_back();
      for (std::vector<float>* part : {&scaling.low, &scaling.gain}) {
        ABSL_ASSIGN_OR_RETURN(const std::vector<double> values,
                              TakeValues(constants.depth_scalings,
                                         input.resizer->output_shape().channels, "depth scaling"));
        part->assign_range(values);
      }
    } else if (input.role == InputSpec::kNormalized) {
      std::vector<double> means(input.width);
      if (!IsOneHot(spaces.observation(input.field_index))) {
        ABSL_ASSIGN_OR_RETURN(means, TakeValues(constants.input_means, input.width, "input means"));
      }
      normalization.scaling.mutable_input_mean()->Add(means.begin(), means.end());
    }
  }
  return absl::OkStatus();
}

absl::Status ReadActionScaling(const GraphNode* denormalization, const EncodingSpec& encoding,
                               store::Scaling& scaling) {
  if (!encoding.targets.front().standardize) {
    for (const TargetSpec& target : encoding.targets) {
      scaling.add_action_mean(target.mean);
      scaling.add_action_scale(target.scale);
    }
    return absl::OkStatus();
  }
  constexpr std::string_view kPart = "action scaling";
  if (denormalization == nullptr) return MakeMismatchError(kPart);
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<double> means,
      ReadValues(denormalization->FindConstant(1, 1), encoding.target_width(), kPart));
  ABSL_ASSIGN_OR_RETURN(const std::vector<double> scales,
                        ReadValues(denormalization->FindProducer(0, "Mul")->FindConstant(1, 1),
                                   encoding.target_width(), kPart));
  if (std::ranges::min(scales) <= 0) return MakeMismatchError(kPart);
  scaling.mutable_action_mean()->Assign(means.begin(), means.end());
  scaling.mutable_action_scale()->Assign(scales.begin(), scales.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<InitialWeights> ReadInitialWeights(const ExportedGraph& graph,
                                                  const ModelSpec& model) {
  SortedConstants constants(graph);
  InitialWeights result;
  ABSL_ASSIGN_OR_RETURN(result.parameters,
                        ParameterReader(model, constants.parameters).ReadParameters());
  ABSL_RETURN_IF_ERROR(
      ReadInputOffsets(graph.spaces, model.encoding, constants, result.normalization));
  if (model.encoding.normalized_width > 0) {
    if (constants.first_product == nullptr) return MakeMismatchError("weights");
    ABSL_RETURN_IF_ERROR(ReadInputGains(*constants.first_product, graph.spaces, model, result));
  }
  ABSL_RETURN_IF_ERROR(
      ReadActionScaling(constants.denormalization, model.encoding, result.normalization.scaling));
  return result;
}

}  // namespace daggerfleet
