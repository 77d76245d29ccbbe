// The description of a run's model, from which the LibTorch network, the SIMD kernels and the ONNX
// graph are all built.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_MODEL_SPEC_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_MODEL_SPEC_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/server/dataset/encoding_spec.h"
#include "daggerfleet/server/learner/model/heads/head_factory.h"
#include "daggerfleet/server/learner/model/image_encoder.h"
#include "daggerfleet/server/learner/model/layers.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// An ensemble of networks with one architecture: image encoders, then dense layers, then a head.
//
// Each member's parameters are one float32 array: the encoders' weights, the dense layers' weights,
// and then the running statistics of batch normalization. Checkpoints store this layout.
struct ModelSpec {
  ModelFamily family = ModelFamily::kNeuralNetwork;
  int64_t member_count = 0;
  // How the dataset encodes observations and labels for this model.
  EncodingSpec encoding;
  std::vector<ImageEncoder> image_encoders;
  // The input of the first layer is the encoding's vector, followed by each encoder's features. The
  // last layer produces the head's outputs.
  std::vector<DenseLayer> layers;
  int64_t running_statistic_count = 0;
  std::shared_ptr<const Head> head;

  int64_t output_width() const { return layers.back().output_width; }
  // The number of trainable parameters of one member.
  int64_t weight_count() const { return layers.back().end_offset(); }
  int64_t parameter_count() const { return weight_count() + running_statistic_count; }
  bool is_convolutional() const { return !image_encoders.empty(); }
  bool is_linear() const { return !is_convolutional() && layers.size() == 1; }

  // Returns the total size of all encoder stages' outputs for one row, which determines the memory
  // that training needs.
  int64_t GetFeatureMapElementCount() const;
};

// Returns whether the parameters of a member of one model mean the same in the other. Both must be
// for the same spaces. The number of members, dropout and the choice of a regression loss may
// differ.
bool HaveSameArchitecture(const ModelSpec& first, const ModelSpec& second);

// Returns whether a model with convolutions or with `model.image` reads `field` as an image.
bool IsImageField(const v1::Config::Image& config, const v1::Field& field);

// `config` must have its defaults filled in, and `spaces` must be valid.
// InvalidArgument, naming the key: the model is malformed, is too large, or does not support
// `spaces`.
absl::StatusOr<ModelSpec> MakeModelSpec(const v1::Config::Model& config, const v1::Spaces& spaces);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_MODEL_SPEC_H_
