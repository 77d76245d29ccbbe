#include "daggerfleet/server/learner/model/image_encoder.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/errors.h"

namespace daggerfleet {
namespace {

using Layer = v1::Config::Layer;

constexpr int64_t kMaxFeatureMapElements = int64_t{1} << 24;

// Expands config layers into stages. A layer's activation is deferred until the next layer is
// known, because that layer may let it run later or not at all.
class EncoderBuilder {
 public:
  EncoderBuilder(const FeatureMapShape& input, ParameterCounts& counts)
      : encoder_{.input = input}, shape_(input), counts_(counts) {}

  absl::Status AddLayer(const Layer& layer) {
    if (layer.residual() > 0) return AddResidualBlock(layer);
    return layer.pool() > 0 ? AddMaxPool(layer) : AddConvolution(layer);
  }

  ImageEncoder Finish() && {
    FlushActivation();
    return std::move(encoder_);
  }

 private:
  struct Window {
    int64_t kernel_size;
    int64_t stride;
    int64_t padding = 0;
  };

  absl::Status AddConvolution(const Layer& layer) {
    FlushActivation();
    const int64_t kernel_size = layer.has_kernel() ? layer.kernel() : 3;
    ABSL_RETURN_IF_ERROR(AddWindowStage(EncoderStage::kConvolution, shape_, layer.conv(),
                                        {.kernel_size = kernel_size,
                                         .stride = layer.has_stride() ? layer.stride() : 1,
                                         .padding = layer.pad() ? kernel_size / 2 : 0}));
    if (layer.norm()) AddBatchNorm();
    pending_activation_ = GetActivation(layer);
    return absl::OkStatus();
  }

  absl::Status AddMaxPool(const Layer& layer) {
    // A monotonic activation commutes with the maximum, and is cheaper after it. SiLU is not
    // monotonic.
    if (pending_activation_ == Activation::kSilu) FlushActivation();
    return AddWindowStage(EncoderStage::kMaxPool, shape_, shape_.channels,
                          {.kernel_size = layer.pool(),
                           .stride = layer.has_stride() ? layer.stride() : layer.pool()});
  }

  absl::Status AddResidualBlock(const Layer& layer) {
    // Of consecutive blocks, only the last has an activation after its sum.
    if (!encoder_.stages.empty() && encoder_.stages.back().kind == EncoderStage::kResidualEnd)
      pending_activation_ = Activation::kNone;
    FlushActivation();
    const FeatureMapShape block_input = shape_;
    const int64_t block_stride = layer.has_stride() ? layer.stride() : 2;
    encoder_.stages.push_back({.kind = EncoderStage::kResidualStart, .output = shape_});
    for (const int64_t stride : {block_stride, int64_t{1}}) {
      AddBatchNorm();
      pending_activation_ = GetActivation(layer);
      FlushActivation();
      ABSL_RETURN_IF_ERROR(AddWindowStage(EncoderStage::kConvolution, shape_, layer.residual(),
                                          {.kernel_size = 3, .stride = stride, .padding = 1}));
    }
    pending_activation_ = GetActivation(layer);
    return AddWindowStage(EncoderStage::kResidualEnd, block_input, layer.residual(),
                          {.kernel_size = 1, .stride = block_stride});
  }

  // Adds a stage that slides `window` over `input`, which is a copy because it may be `shape_`.
  absl::Status AddWindowStage(EncoderStage::Kind kind, FeatureMapShape input,
                              int64_t output_channels, const Window& window) {
    if (std::min(input.height, input.width) + 2 * window.padding < window.kernel_size) {
      return InvalidArgument(
          "the input feature maps are %dx%d, too small for a kernel of size %d; increase "
          "model.image",
          input.height, input.width, window.kernel_size);
    }
    const auto get_output_size = [&](int64_t input_size) {
      return (input_size + 2 * window.padding - window.kernel_size) / window.stride + 1;
    };
    shape_ = {get_output_size(input.height), get_output_size(input.width), output_channels};
    if (shape_.size() > kMaxFeatureMapElements) {
      return InvalidArgument(
          "expected at most %d elements in the output feature maps, got %d; reduce model.image",
          kMaxFeatureMapElements, shape_.size());
    }
    const EncoderStage stage{.kind = kind,
                             .input_channels = input.channels,
                             .output = shape_,
                             .kernel_size = window.kernel_size,
                             .stride = window.stride,
                             .padding = window.padding,
                             .weight_offset = counts_.weights};
    if (stage.has_convolution()) counts_.weights = stage.bias_offset() + output_channels;
    encoder_.stages.push_back(stage);
    return absl::OkStatus();
  }

  void AddBatchNorm() {
    encoder_.stages.push_back({.kind = EncoderStage::kBatchNorm,
                               .output = shape_,
                               .weight_offset = counts_.weights,
                               .statistics_offset = counts_.statistics});
    counts_.weights += 2 * shape_.channels;
    counts_.statistics += 2 * shape_.channels;
  }

  void FlushActivation() {
    if (pending_activation_ == Activation::kNone) return;
    encoder_.stages.push_back(
        {.kind = EncoderStage::kActivation,
         .output = shape_,
         .activation = std::exchange(pending_activation_, Activation::kNone)});
  }

  ImageEncoder encoder_;
  FeatureMapShape shape_;  // The output of the last stage.
  Activation pending_activation_ = Activation::kNone;
  ParameterCounts& counts_;
};

}  // namespace

bool IsImageLayer(const Layer& layer) {
  return layer.conv() != 0 || layer.residual() != 0 || layer.pool() != 0;
}

absl::StatusOr<ImageEncoder> MakeImageEncoder(const v1::Config::Model& config,
                                              const FeatureMapShape& input,
                                              ParameterCounts& counts) {
  EncoderBuilder builder(input, counts);
  for (int i = 0; i < config.layers_size() && IsImageLayer(config.layers(i)); ++i) {
    ABSL_RETURN_IF_ERROR(
        PrefixError(absl::StrFormat("model.layers[%d]", i), builder.AddLayer(config.layers(i))));
  }
  return std::move(builder).Finish();
}

}  // namespace daggerfleet
