// Converts an image field to a model's input size. The dataset and the exported policy graph apply
// the same filter weights.

#ifndef DAGGERFLEET_SERVER_DATASET_IMAGE_RESIZING_H_
#define DAGGERFLEET_SERVER_DATASET_IMAGE_RESIZING_H_

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daggerfleet/core/data/image_layout.h"
#include "daggerfleet/server/dataset/minibatch.h"
#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

// The weights of red, green and blue in grayscale (ITU-R BT.601).
inline constexpr std::array kLumaWeights = {0.299F, 0.587F, 0.114F};

// A bilinear filter along one axis. When it downsamples, its support is widened so that every input
// pixel contributes. Immutable.
class ResamplingFilter {
 public:
  // The weights of the consecutive input pixels that contribute to one output pixel.
  struct Taps {
    int64_t first_input = 0;
    std::vector<float> weights;
  };

  ResamplingFilter(int64_t input_size, int64_t output_size);

  const Taps& operator[](int64_t output_index) const { return taps_[output_index]; }
  // Returns the weights as a row-major [output_size, input_size] matrix, or its transpose.
  std::vector<float> ToMatrix(bool transposed) const;

 private:
  int64_t input_size_;
  std::vector<Taps> taps_;
};

// Selects every `step`th pixel along one axis, starting at first_index().
struct Subsampling {
  int64_t step = 1;

  int64_t first_index() const { return step / 2; }
  int64_t GetOutputSize(int64_t size) const { return (size - first_index() + step - 1) / step; }
};

// Converts a field's value to a channels-last image. A large frame is first subsampled to no less
// than twice the output's size, because filtering every pixel would take longer than the network.
// Immutable.
class ImageResizer {
 public:
  // `field` must have a pixel layout. A height or width of 0 in `config` keeps the field's.
  ImageResizer(const v1::Field& field, const v1::Config::Image& config);

  // `image` must have output_shape().size() elements. Its pixels are from 0 to 255, except that a
  // depth image keeps its units.
  void Resize(std::string_view field_bytes, std::span<float> image) const;

  // Whether the field's values have no standard range, as in a depth map or a thermal image.
  bool is_depth() const { return is_depth_; }
  const ImageLayout& field_layout() const { return field_layout_; }
  const Subsampling& row_subsampling() const { return row_subsampling_; }
  const Subsampling& column_subsampling() const { return column_subsampling_; }
  // The layout after subsampling, to which the filters apply.
  const ImageLayout& input_layout() const { return input_layout_; }
  const FeatureMapShape& output_shape() const { return output_shape_; }
  const ResamplingFilter& vertical_filter() const { return vertical_filter_; }
  const ResamplingFilter& horizontal_filter() const { return horizontal_filter_; }
  bool converts_to_grayscale() const { return output_shape_.channels != input_layout_.channels(); }
  // The factor that maps the field's upper bound to 255.
  float gain() const { return gain_; }

 private:
  std::string Subsample(std::string_view field_bytes) const;
  void ApplyFilters(std::string_view input_bytes, std::span<float> image) const;

  std::string dtype_;
  bool is_depth_;
  ImageLayout field_layout_;
  FeatureMapShape output_shape_;
  Subsampling row_subsampling_;
  Subsampling column_subsampling_;
  ImageLayout input_layout_;
  ResamplingFilter vertical_filter_;
  ResamplingFilter horizontal_filter_;
  float gain_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_IMAGE_RESIZING_H_
