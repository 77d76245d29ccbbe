// Describes the convolutional part of a model, which turns one image into features.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_IMAGE_ENCODER_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_IMAGE_ENCODER_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/server/dataset/minibatch.h"
#include "daggerfleet/server/learner/model/layers.h"
#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

// Equal to the default of ONNX's BatchNormalization, on which the policy graph relies.
inline constexpr float kBatchNormEpsilon = 1e-5F;

// One operation on feature maps. Offsets are indices into one member's parameters.
struct EncoderStage {
  enum Kind : uint8_t {
    // The weights are [output channels, kernel, kernel, input channels], followed by the biases.
    kConvolution,
    kMaxPool,
    // The weights are one scale for each channel, followed by the biases.
    kBatchNorm,
    kActivation,
    // Saves the feature maps for the next kResidualEnd.
    kResidualStart,
    // Adds a convolution of the saved feature maps, with weights as for kConvolution.
    kResidualEnd,
  };

  Kind kind = kResidualStart;
  int64_t input_channels = 0;
  FeatureMapShape output;
  int64_t kernel_size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  Activation activation = Activation::kNone;
  int64_t weight_offset = 0;
  // For kBatchNorm: the offset of the running means from the end of the model's trainable weights.
  // The running variances follow the means.
  int64_t statistics_offset = 0;

  bool operator==(const EncoderStage&) const = default;
  bool has_convolution() const { return kind == kConvolution || kind == kResidualEnd; }
  int64_t fan_in() const { return kernel_size * kernel_size * input_channels; }
  // Returns where ONNX expects weight `index` of a sequence of filters. It orders each filter as
  // [input channels, kernel, kernel].
  int64_t GetOnnxWeightIndex(int64_t index) const {
    const int64_t index_in_filter = index % fan_in();
    return index - index_in_filter + index_in_filter % input_channels * kernel_size * kernel_size +
           index_in_filter / input_channels;
  }
  int64_t bias_offset() const {
    return weight_offset + output.channels * (has_convolution() ? fan_in() : 1);
  }
};

// The features are the last stage's output, flattened with the channels last.
struct ImageEncoder {
  FeatureMapShape input;
  std::vector<EncoderStage> stages;

  bool operator==(const ImageEncoder&) const = default;
  const FeatureMapShape& output() const { return stages.back().output; }
};

// The numbers of parameters that a model's encoders have allocated so far.
struct ParameterCounts {
  int64_t weights = 0;
  int64_t statistics = 0;
};

// Returns whether `layer` is a convolution, a residual block or a pooling layer.
bool IsImageLayer(const v1::Config::Layer& layer);

// Lays out an encoder for the leading image layers of `config`, of which there must be at least
// one. Allocates its parameters after those in `counts`, and increases `counts`.
// InvalidArgument, naming the layer: its feature maps are too small or too large.
absl::StatusOr<ImageEncoder> MakeImageEncoder(const v1::Config::Model& config,
                                              const FeatureMapShape& input,
                                              ParameterCounts& counts);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_IMAGE_ENCODER_H_
