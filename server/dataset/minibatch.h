// The tensors that the dataset passes to a trainer. This header needs only the standard library.

#ifndef DAGGERFLEET_SERVER_DATASET_MINIBATCH_H_
#define DAGGERFLEET_SERVER_DATASET_MINIBATCH_H_

#include <cstdint>
#include <span>
#include <vector>

namespace daggerfleet {

// No input is clipped within this many standard deviations of its mean.
inline constexpr float kInputLimit = 8;
// The input of a convolution is (pixel - kPixelCenter) * kPixelGain.
inline constexpr float kPixelCenter = 128;
inline constexpr float kPixelGain = 1.0F / 64;

struct FeatureMapShape {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;

  int64_t size() const { return height * width * channels; }
  bool operator==(const FeatureMapShape&) const = default;
};

// The dimensions of one minibatch row.
struct MinibatchShape {
  int64_t input_width = 0;
  bool has_sparse_inputs = false;
  std::vector<FeatureMapShape> images;
  int64_t target_width = 0;
};

// The rows of one gradient step.
struct Minibatch {
  Minibatch(const MinibatchShape& shape, int64_t rows)
      : row_count(rows),
        input_width(shape.input_width),
        inputs(rows * shape.input_width),
        active_indices(shape.has_sparse_inputs ? rows : 0),
        targets(rows * shape.target_width) {
    for (const FeatureMapShape& image : shape.images) images.emplace_back(rows * image.size());
  }

  int64_t row_count;
  int64_t input_width;
  std::vector<float> inputs;  // [row_count, input_width]
  // With sparse inputs, `inputs` omits the binary inputs. Each row lists those that are 1 here, as
  // indices into the model's input vector.
  std::vector<std::span<const int32_t>> active_indices;
  // For each image encoder: [row_count, height, width, channels].
  std::vector<std::vector<uint8_t>> images;
  // [row_count, target_width]: normalized labels or class indices. A masked element is NaN.
  std::vector<float> targets;
  uint64_t dropout_seed = 0;
};

// The bounds of a Box action, in normalized units. Actions are clipped, so an output beyond a bound
// has no error if the label is at that bound.
struct TargetBounds {
  std::vector<float> low;
  std::vector<float> high;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_MINIBATCH_H_
