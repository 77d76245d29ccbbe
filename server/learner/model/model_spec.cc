#include "daggerfleet/server/learner/model/model_spec.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <typeindex>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {
namespace {

using Layer = v1::Config::Layer;
using Model = v1::Config::Model;

// Ridge regression keeps a square matrix with this many columns for each member.
constexpr int64_t kMaxRidgeColumns = 4096;

InputSpec MakeInputSpec(const Model& config, const v1::Spaces& spaces, int field_index) {
  const v1::Field& field = spaces.observation(field_index);
  const bool is_convolutional = std::ranges::any_of(config.layers(), IsImageLayer);
  InputSpec input{.field_index = field_index, .width = GetInputWidth(field)};
  if (IsImageField(config.image(), field) && (is_convolutional || config.has_image())) {
    input.resizer.emplace(field, config.image());
    input.width = input.resizer->output_shape().size();
    if (is_convolutional) input.role = InputSpec::kImage;
  } else if (field.kind() == v1::Field::SPARSE_BINARY) {
    input.role = InputSpec::kSparseBinary;
  } else if (GetModelFamily(config) == ModelFamily::kSvm && field.kind() != v1::Field::BOX) {
    input.role = InputSpec::kBinary;
  }
  return input;
}

absl::Status CheckImageFields(const v1::Config::Image& config, const v1::Spaces& spaces) {
  for (const std::string& name : config.fields()) {
    const auto field = std::ranges::find(spaces.observation(), name, GetInputName);
    if (field == spaces.observation().end() || !GetPixelLayout(*field)) {
      return InvalidArgument(
          "model.image.fields: expected observation fields in HW, HWC or CHW order, with a height "
          "and width of at least 12, got '%s'",
          name);
    }
  }
  return absl::OkStatus();
}

// Returns an encoding without targets.
absl::StatusOr<EncodingSpec> MakeInputEncoding(const Model& config, const v1::Spaces& spaces) {
  ABSL_RETURN_IF_ERROR(CheckImageFields(config.image(), spaces));
  EncodingSpec encoding{.sparse_minibatches = GetModelFamily(config) == ModelFamily::kSvm,
                        .clips_inputs = GetModelFamily(config) != ModelFamily::kRidge};
  for (int i = 0; i < spaces.observation_size(); ++i)
    encoding.inputs.push_back(MakeInputSpec(config, spaces, i));
  const bool needs_image = config.has_image() || std::ranges::any_of(config.layers(), IsImageLayer);
  if (needs_image && std::ranges::none_of(encoding.inputs, [](const InputSpec& input) {
        return input.resizer.has_value();
      })) {
    return InvalidArgument(
        "model: the observation must contain an image: a Box of uint8 in HW, HWC or CHW order, "
        "with a height and width of at least 12");
  }
  std::ranges::stable_sort(encoding.inputs, {}, &InputSpec::role);
  int64_t image_count = 0;
  for (InputSpec& input : encoding.inputs) {
    if (input.role == InputSpec::kImage) {
      input.offset = image_count++;
      continue;
    }
    input.offset = encoding.vector_width;
    encoding.vector_width += input.width;
    if (input.role == InputSpec::kNormalized) encoding.normalized_width = encoding.vector_width;
  }
  return encoding;
}

absl::Status CheckReservedNames(const Head& head, const v1::Spaces& spaces) {
  for (const v1::Field& field : spaces.observation()) {
    if (std::ranges::contains(head.GetReservedNames(), field.key())) {
      return InvalidArgument(
          "%s: the name '%s' is reserved for an input or output of this model's policy file; "
          "rename the key",
          GetColumnName(field), field.key());
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLayer(const Layer& layer, bool follows_dense_layer) {
  const std::array kinds = {layer.units() != 0, layer.conv() != 0, layer.residual() != 0,
                            layer.pool() != 0, layer.dropout() != 0};
  if (const auto kind_count = std::ranges::count(kinds, true); kind_count != 1) {
    return InvalidArgument(
        "expected exactly one of units, conv, residual, pool and dropout to be positive, got %d",
        kind_count);
  }
  if (layer.conv() == 0 && (layer.has_kernel() || layer.pad() || layer.norm()))
    return InvalidArgument("kernel, pad and norm require conv");
  if (layer.has_stride() && !IsImageLayer(layer))
    return InvalidArgument("stride requires conv, residual or pool");
  if (follows_dense_layer && IsImageLayer(layer))
    return InvalidArgument("conv, residual and pool must come before units and dropout");
  return absl::OkStatus();
}

absl::Status CheckLayers(const Model& config) {
  for (int i = 0; i < config.layers_size(); ++i) {
    const bool follows_dense_layer = i > 0 && !IsImageLayer(config.layers(i - 1));
    ABSL_RETURN_IF_ERROR(PrefixError(absl::StrFormat("model.layers[%d]", i),
                                     CheckLayer(config.layers(i), follows_dense_layer)));
  }
  return absl::OkStatus();
}

// Adds the image encoders and the dense layers to a model that has its encoding and its head.
absl::Status AddLayers(const Model& config, ModelSpec& model) {
  ParameterCounts counts;
  DenseLayer next{.input_width = model.encoding.vector_width};
  for (const InputSpec& input : model.encoding.inputs) {
    if (input.role != InputSpec::kImage) continue;
    ABSL_ASSIGN_OR_RETURN(ImageEncoder encoder,
                          MakeImageEncoder(config, input.resizer->output_shape(), counts));
    next.input_width += encoder.output().size();
    model.image_encoders.push_back(std::move(encoder));
  }
  model.running_statistic_count = counts.statistics;

  next.weight_offset = counts.weights;
  const auto add_dense_layer = [&](int64_t output_width, Activation activation) {
    next.output_width = output_width;
    next.activation = activation;
    model.layers.push_back(next);
    next = {.input_width = output_width, .weight_offset = next.end_offset()};
  };
  for (const Layer& layer : config.layers()) {
    if (layer.units() > 0) {
      add_dense_layer(layer.units(), GetActivation(layer));
    } else if (!IsImageLayer(layer)) {
      next.dropout_rate = static_cast<float>(layer.dropout());
    }
  }
  add_dense_layer(model.head->GetOutputWidth(), Activation::kNone);
  return absl::OkStatus();
}

absl::Status CheckSize(const ModelSpec& model) {
  if (model.parameter_count() > kMaxParameters / model.member_count) {
    return InvalidArgument(
        "model: expected at most %d parameters over all members, got %.0f", kMaxParameters,
        static_cast<double>(model.parameter_count()) * static_cast<double>(model.member_count));
  }
  const int64_t column_count = model.encoding.vector_width + model.encoding.target_width();
  if (model.family == ModelFamily::kRidge && column_count > kMaxRidgeColumns) {
    return InvalidArgument("model: ridge supports at most %d inputs and outputs in total, got %d",
                           kMaxRidgeColumns, column_count);
  }
  return absl::OkStatus();
}

}  // namespace

int64_t ModelSpec::GetFeatureMapElementCount() const {
  int64_t count = 0;
  for (const ImageEncoder& encoder : image_encoders) {
    for (const EncoderStage& stage : encoder.stages) count += stage.output.size();
  }
  return count;
}

bool HaveSameArchitecture(const ModelSpec& first, const ModelSpec& second) {
  const auto describe_input = [](const InputSpec& input) {
    return std::tuple(input.field_index, input.role, input.width,
                      input.resizer ? input.resizer->output_shape() : FeatureMapShape{});
  };
  const auto describe_layer = [](const DenseLayer& layer) {
    return std::tuple(layer.input_width, layer.output_width, layer.activation);
  };
  const auto get_head_type = [](const Head& head) { return std::type_index(typeid(head)); };
  return first.family == second.family &&
         get_head_type(*first.head) == get_head_type(*second.head) &&
         first.image_encoders == second.image_encoders &&
         std::ranges::equal(first.encoding.inputs, second.encoding.inputs, {}, describe_input,
                            describe_input) &&
         std::ranges::equal(first.layers, second.layers, {}, describe_layer, describe_layer);
}

bool IsImageField(const v1::Config::Image& config, const v1::Field& field) {
  if (config.fields().empty()) return GetImageLayout(field).has_value();
  return std::ranges::contains(config.fields(), GetInputName(field));
}

absl::StatusOr<ModelSpec> MakeModelSpec(const Model& config, const v1::Spaces& spaces) {
  ModelSpec model{.family = GetModelFamily(config), .member_count = config.members()};
  ABSL_ASSIGN_OR_RETURN(model.encoding, MakeInputEncoding(config, spaces));
  ABSL_ASSIGN_OR_RETURN(model.head, CreateHead(config, spaces.action()));
  for (int64_t i = 0; i < model.head->target_count(); ++i)
    model.encoding.targets.push_back(model.head->GetTargetSpec(i));
  ABSL_RETURN_IF_ERROR(CheckReservedNames(*model.head, spaces));
  ABSL_RETURN_IF_ERROR(CheckLayers(config));
  ABSL_RETURN_IF_ERROR(AddLayers(config, model));
  ABSL_RETURN_IF_ERROR(CheckSize(model));
  if (model.is_linear() && !config.layers().empty())
    return InvalidArgument("model.layers: dropout requires at least one other layer");
  return model;
}

}  // namespace daggerfleet
