// The activation functions and the fully connected layer.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_LAYERS_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_LAYERS_H_

#include <cstdint>

#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

enum class Activation : uint8_t { kNone, kSilu, kTanh, kRelu };

inline Activation GetActivation(const v1::Config::Layer& layer) {
  switch (layer.activation()) {
    case v1::Config::Layer::LINEAR:
      return Activation::kNone;
    case v1::Config::Layer::TANH:
      return Activation::kTanh;
    case v1::Config::Layer::RELU:
      return Activation::kRelu;
    default:
      return Activation::kSilu;
  }
}

// y = activation(x W + b). W is [input_width, output_width] in row-major order, and b follows it.
// Offsets are indices into one member's parameters.
struct DenseLayer {
  int64_t input_width = 0;
  int64_t output_width = 0;
  Activation activation = Activation::kNone;
  int64_t weight_offset = 0;
  float dropout_rate = 0;  // The fraction of x that is zeroed in training.

  int64_t bias_offset() const { return weight_offset + input_width * output_width; }
  int64_t end_offset() const { return bias_offset() + output_width; }
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_LAYERS_H_
