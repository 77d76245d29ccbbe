// Converts the rows of a batch to a model's inputs and targets.

#ifndef DAGGERFLEET_SERVER_DATASET_ROW_ENCODER_H_
#define DAGGERFLEET_SERVER_DATASET_ROW_ENCODER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "daggerfleet/server/dataset/batch_columns.h"
#include "daggerfleet/server/dataset/encoding_spec.h"

namespace daggerfleet {

// One row before normalization.
struct EncodedRow {
  std::vector<double> real_inputs;
  // The binary inputs that are 1, as indices into the model's input vector.
  std::vector<int32_t> active_indices;
  // Each is concatenated in the order of the image encoders.
  std::vector<float> depth_images;
  std::vector<uint8_t> images;
  std::vector<double> targets;  // Clipped labels or class indices. A masked element is NaN.
};

// Reuses its buffers between rows. Not thread-safe.
class RowEncoder {
 public:
  // `spaces` and `encoding` must outlive the encoder.
  RowEncoder(const v1::Spaces& spaces, const EncodingSpec& encoding);

  // Encodes a labelled row. The result is valid until the next call.
  const EncodedRow& EncodeRow(const BatchColumns& columns, int64_t row);

 private:
  void EncodeImage(const InputSpec& input, const ImageResizer& resizer, std::string_view bytes);
  void EncodeElements(const InputSpec& input, std::string_view bytes);
  void EncodeTargets(std::string_view label, std::string_view mask);

  const v1::Spaces& spaces_;
  const EncodingSpec& encoding_;
  EncodedRow encoded_;
  std::vector<float> resized_image_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_ROW_ENCODER_H_
