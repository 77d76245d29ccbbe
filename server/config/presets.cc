#include "daggerfleet/server/config/presets.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/data/image_layout.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "google/protobuf/util/message_differencer.h"

namespace daggerfleet {
namespace {

using Model = v1::Config::Model;

struct Preset {
  std::string_view name;
  std::string_view yaml;
};

constexpr auto kPresets = std::to_array<Preset>({
    // Giusti et al. (2016). The last kernel must be 3x3 to give the paper's feature map sizes.
    {"trail", R"(model:
  members: 3
  loss: trail
  image: {height: 101, width: 101}
  layers: [{conv: 32, kernel: 4, activation: relu}, {pool: 2},
           {conv: 32, kernel: 4, activation: relu}, {pool: 2},
           {conv: 32, kernel: 4, activation: relu}, {pool: 2},
           {conv: 32, kernel: 3, activation: relu}, {pool: 2}, {units: 200, activation: relu}])"},
    // Loquercio et al. (2018).
    {"dronet", R"(model:
  members: 3
  loss: dronet
  image: {height: 200, width: 200, grey: true}
  layers: [{conv: 32, kernel: 5, stride: 2, pad: true, activation: linear}, {pool: 3, stride: 2},
           {residual: 32, activation: relu}, {residual: 64, activation: relu},
           {residual: 128, activation: relu}, {dropout: 0.5}])"},
    // Ross, Gordon and Bagnell (2011).
    {"ridge", "model: {loss: squared, image: {height: 19, width: 25}}"},
    {"svm", "model: {loss: hinge, image: {height: 19, width: 25}}"},
});

constexpr std::string_view kDefaultImageModel = R"(model:
  loss: squared
  layers: [{conv: 16, kernel: 5, stride: 2, pad: true, norm: true, activation: relu},
           {conv: 32, stride: 2, pad: true, norm: true, activation: relu},
           {conv: 32, stride: 2, pad: true, norm: true, activation: relu}, {dropout: 0.25}, 64])";
constexpr double kDefaultPixelCount = 64 * 64;
constexpr int kDefaultMemberCount = 5;
// A smaller matrix of numbers is more probably a table, such as a history of joint angles.
constexpr int64_t kMinDepthImageSide = 32;

Model ParseModel(std::string_view yaml) {
  v1::Config config;
  CHECK_OK(MergeYaml(yaml, config));
  return config.model();
}

bool IsLinear(const Model& model) { return GetModelFamily(model) != ModelFamily::kNeuralNetwork; }

// Returns whether `field` is an image by default, although its values are not standard pixels.
bool IsDepthImage(const v1::Field& field) {
  const std::optional<ImageLayout> layout = GetPixelLayout(field);
  return layout && !GetImageLayout(field) &&
         std::min(layout->height, layout->width) >= kMinDepthImageSide;
}

// Returns `model.image.fields` with its default. The default stays empty unless there is a depth
// image, because an empty list already selects the other images.
v1::Config::Image SelectImageFields(const v1::Spaces& spaces, const Model& model) {
  v1::Config::Image image = model.image();
  if (!image.fields().empty() || std::ranges::none_of(spaces.observation(), IsDepthImage))
    return image;
  for (const v1::Field& field : spaces.observation()) {
    if (IsDepthImage(field) || GetImageLayout(field)) image.add_fields(GetInputName(field));
  }
  return image;
}

std::optional<ImageLayout> FindFirstImage(const v1::Spaces& spaces, const Model& model) {
  const v1::Config::Image image = SelectImageFields(spaces, model);
  for (const v1::Field& field : spaces.observation()) {
    if (IsImageField(image, field)) return GetPixelLayout(field);
  }
  return std::nullopt;
}

// Returns a size of at most about kDefaultPixelCount pixels, with the aspect ratio of `layout`.
v1::Config::Image ComputeDefaultImageSize(const ImageLayout& layout) {
  const double factor = std::min(
      1.0, std::sqrt(kDefaultPixelCount / static_cast<double>(layout.height * layout.width)));
  const auto scale = [&](int64_t size) {
    return std::max(1, static_cast<int>(std::lround(factor * static_cast<double>(size))));
  };
  v1::Config::Image image;
  image.set_height(scale(layout.height));
  image.set_width(scale(layout.width));
  return image;
}

// Returns the defaults for a `model` without a preset.
Model InferModelDefaults(const v1::Spaces& spaces, int64_t planned_labels, const Model& model) {
  Model defaults;
  if (IsLinear(model)) return defaults;
  const std::optional<ImageLayout> image = FindFirstImage(spaces, model);
  const bool has_sparse_field =
      std::ranges::contains(spaces.observation(), v1::Field::SPARSE_BINARY, &v1::Field::kind);
  if (image && (model.layers().empty() || std::ranges::any_of(model.layers(), IsImageLayer))) {
    defaults = ParseModel(kDefaultImageModel);
    if (model.layers().empty()) *defaults.mutable_image() = ComputeDefaultImageSize(*image);
  } else if (has_sparse_field && model.layers().empty() && !model.has_loss() &&
             LossSupportsAction(Model::HINGE, spaces.action())) {
    defaults.set_loss(Model::HINGE);
  } else {
    for (int i = 0; i < 2; ++i)
      defaults.add_layers()->set_units(planned_labels > 20'000 ? 128 : 64);
  }
  return defaults;
}

// Returns the defaults of `model.preset`.
absl::StatusOr<Model> LoadPreset(const Model& model) {
  const auto* preset = std::ranges::find(kPresets, model.preset(), &Preset::name);
  if (preset == kPresets.end()) {
    return InvalidArgument("model.preset: expected one of %s, got '%s'",
                           absl::StrJoin(kPresets | std::views::transform(&Preset::name), ", "),
                           model.preset());
  }
  Model defaults = ParseModel(preset->yaml);
  if (IsLinear(defaults) &&
      (!model.layers().empty() || (model.has_loss() && model.loss() != defaults.loss()))) {
    return InvalidArgument(
        "model.preset: %s has no layers and a fixed loss; remove the preset to set model.layers or "
        "model.loss",
        model.preset());
  }
  return defaults;
}

void FillImageDefaults(const Model& defaults, const ImageLayout& layout, v1::Config::Image& image) {
  // Upsampling adds no information for a linear model.
  const auto choose_size = [&](int default_size, int64_t field_size) {
    return IsLinear(defaults) ? std::min(default_size, static_cast<int>(field_size)) : default_size;
  };
  if (image.height() == 0) image.set_height(choose_size(defaults.image().height(), layout.height));
  if (image.width() == 0) image.set_width(choose_size(defaults.image().width(), layout.width));
  image.set_grey(image.grey() || defaults.image().grey());
}

Hyperparameters ChooseHyperparameters(const ModelSpec& model, int64_t planned_labels) {
  if (model.family == ModelFamily::kRidge) {
    return {.learning_rate = 1,
            .batch_size = 1,
            .samples_per_label = 1,
            .final_samples_per_label = 0,
            .weight_decay = 1e-3};
  }
  if (model.family == ModelFamily::kSvm) {
    return {.learning_rate = 1,
            .batch_size = 256,
            .samples_per_label = 8,
            .final_samples_per_label = 8,
            .weight_decay = 1e-4};
  }
  if (const auto head_defaults = model.head->GetDefaultHyperparameters()) return *head_defaults;
  if (model.is_convolutional()) {
    return {.learning_rate = 2e-3,
            .batch_size = 32,
            .samples_per_label = 16,
            .final_samples_per_label = 16,
            .weight_decay = 0.05};
  }
  // Adam moves every weight by about the learning rate, so a larger fan-in needs a lower rate.
  const auto max_fan_in = static_cast<double>(
      std::ranges::max(model.layers | std::views::transform(&DenseLayer::input_width)));
  return {.learning_rate = std::clamp(1e-2 * 64 / max_fan_in, 5e-4, 1e-2),
          .batch_size = planned_labels > 50'000 ? 128 : 64,
          .samples_per_label = 48,
          .final_samples_per_label = 16,
          .weight_decay = 0};
}

absl::Status FillAugmentDefaults(const ModelSpec& model, v1::Config& config) {
  if (!model.is_convolutional()) {
    return config.has_augment() ? InvalidArgument("augment: requires a model with convolutions")
                                : absl::OkStatus();
  }
  v1::Config::Augment& augment = *config.mutable_augment();
  if (!augment.has_shift()) augment.set_shift(0.04);
  if (!augment.has_brightness()) augment.set_brightness(0.15);
  if (!augment.mirror() && !augment.mirrored().empty())
    return InvalidArgument("augment.mirrored: requires `mirror: true`");
  if (augment.mirror() && augment.mirrored().empty()) augment.add_mirrored(0);
  const int64_t element_count = model.head->target_count();
  for (const int element : augment.mirrored()) {
    if (element < 0 || element >= element_count ||
        std::ranges::count(augment.mirrored(), element) > 1) {
      return InvalidArgument("augment.mirrored: expected distinct elements from 0 to %d, got %d",
                             element_count - 1, element);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FillModelDefaults(const v1::Spaces& spaces, int64_t planned_labels, Model& model) {
  model.set_preset(absl::AsciiStrToLower(model.preset()));
  ABSL_ASSIGN_OR_RETURN(const Model defaults,
                        model.preset().empty() ? InferModelDefaults(spaces, planned_labels, model)
                                               : LoadPreset(model));
  if (!model.has_members())
    model.set_members(defaults.has_members() ? defaults.members() : kDefaultMemberCount);
  // If a network's default loss does not support the action, its layers are used with the action's
  // default loss. A linear model is defined by its loss, so MakeModelSpec() reports the mismatch.
  if (!model.has_loss() && defaults.has_loss() &&
      (IsLinear(defaults) || LossSupportsAction(defaults.loss(), spaces.action()))) {
    model.set_loss(defaults.loss());
  }
  if (model.layers().empty()) *model.mutable_layers() = defaults.layers();
  const std::optional<ImageLayout> image = FindFirstImage(spaces, model);
  if (image && defaults.has_image()) FillImageDefaults(defaults, *image, *model.mutable_image());
  if (v1::Config::Image selected = SelectImageFields(spaces, model);
      !selected.fields().empty() &&
      (model.has_image() || std::ranges::any_of(model.layers(), IsImageLayer))) {
    *model.mutable_image() = std::move(selected);
  }
  return absl::OkStatus();
}

void ApplyInitialModel(const Model& initial_model, Model& model) {
  if (!model.has_members()) model.set_members(initial_model.members());
  const bool has_other_preset =
      !model.preset().empty() && !absl::EqualsIgnoreCase(model.preset(), initial_model.preset());
  // The files of earlier releases do not record dropout.
  const auto list_layers = [](const Model& source) {
    return source.layers() |
           std::views::filter([](const auto& layer) { return layer.dropout() == 0; });
  };
  const bool has_other_layers =
      !model.layers().empty() &&
      !std::ranges::equal(list_layers(model), list_layers(initial_model),
                          [](const auto& first, const auto& second) {
                            return google::protobuf::util::MessageDifferencer::Equals(first,
                                                                                      second);
                          });
  if (has_other_preset || has_other_layers) return;
  Model merged = initial_model;
  if (!model.layers().empty()) merged.clear_layers();
  if (!model.image().fields().empty()) merged.mutable_image()->clear_fields();
  merged.MergeFrom(model);
  model = std::move(merged);
}

absl::Status FillLearnerDefaults(const ModelSpec& model, int64_t planned_labels,
                                 double sample_multiplier, v1::Config& config) {
  const Hyperparameters defaults = ChooseHyperparameters(model, planned_labels);
  v1::Config::Learner& learner = *config.mutable_learner();
  if (!learner.has_learning_rate()) learner.set_learning_rate(defaults.learning_rate);
  if (!learner.has_batch_size()) learner.set_batch_size(defaults.batch_size);
  if (!learner.has_samples_per_label())
    learner.set_samples_per_label(defaults.samples_per_label * sample_multiplier);
  if (!learner.has_max_samples_per_label())
    learner.set_max_samples_per_label(4 * learner.samples_per_label());
  if (!learner.has_final_samples_per_label())
    learner.set_final_samples_per_label(defaults.final_samples_per_label * sample_multiplier);
  if (!learner.has_weight_decay()) learner.set_weight_decay(defaults.weight_decay);
  if (config.device() != v1::Config::CPU && model.family != ModelFamily::kNeuralNetwork)
    return InvalidArgument("device: expected cpu, because ridge and svm are fitted on the CPU");
  return FillAugmentDefaults(model, config);
}

bool HasClosedFormSolution(const Model& model) {
  return GetModelFamily(model) == ModelFamily::kRidge;
}

}  // namespace daggerfleet
