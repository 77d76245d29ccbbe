// The part of a policy graph that encodes raw observations as the dataset does for training.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_INPUT_GRAPH_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_INPUT_GRAPH_H_

#include <cstdint>
#include <vector>

#include "daggerfleet/server/dataset/normalization.h"
#include "daggerfleet/server/learner/model/model_spec.h"
#include "daggerfleet/server/onnx/graph_builder.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// The graph scales each clipped input so that its limit is this. A single Clip node then applies
// all limits.
inline constexpr float kScaledLimit = 4;

// The inputs, in the order of their rows in the first layer's weight matrix.
struct EncodedInputs {
  struct SparseInput {
    TensorName indices;  // [batch, maximum number of ones] int32, padded with -1.
    int64_t width;
  };

  // [batch, dense_gains.size()] float32. Its elementwise product with `dense_gains` is the model's
  // input vector without its sparse fields. It is not set if `dense_gains` is empty.
  TensorName dense;
  std::vector<float> dense_gains;
  std::vector<SparseInput> sparse;
  // For each image encoder: [batch, channels, height, width] float32.
  std::vector<TensorName> images;
  // [batch] float32: how far the normalized inputs, other than pixels, are outside the training
  // data. It is the Euclidean norm of one term for each input, which rises linearly from 0 at 3/4
  // of the input's limit to 1 at the limit. It is not set if there are no such inputs.
  TensorName novelty;
};

// Adds the nodes that resize, one-hot encode and normalize the graph's observation inputs.
EncodedInputs AddInputEncoding(GraphBuilder& graph, const v1::Spaces& spaces,
                               const ModelSpec& model, const Normalization& normalization);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_INPUT_GRAPH_H_
