#include "daggerfleet/server/dataset/image_resizing.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "daggerfleet/core/data/dtype.h"

namespace daggerfleet {
namespace {

constexpr int64_t kMinSubsampledPixelCount = int64_t{512} * 512;

// `reduction` is the ratio of the field's size to the output's along one axis.
Subsampling ChooseSubsampling(const ImageLayout& layout, int64_t reduction) {
  const bool is_large = layout.height * layout.width >= kMinSubsampledPixelCount;
  return {.step = is_large ? std::max<int64_t>(1, reduction / 2) : 1};
}

}  // namespace

ResamplingFilter::ResamplingFilter(int64_t input_size, int64_t output_size)
    : input_size_(input_size), taps_(output_size) {
  const double step = static_cast<double>(input_size) / static_cast<double>(output_size);
  const double radius = std::max(step, 1.0);
  for (int64_t i = 0; i < output_size; ++i) {
    const double center = (static_cast<double>(i) + 0.5) * step - 0.5;
    Taps& taps = taps_[i];
    taps.first_input = std::max<int64_t>(0, std::llround(std::floor(center - radius)) + 1);
    for (int64_t k = taps.first_input; k < input_size && static_cast<double>(k) < center + radius;
         ++k) {
      taps.weights.push_back(
          static_cast<float>(1 - std::abs(static_cast<double>(k) - center) / radius));
    }
    const float total = std::ranges::fold_left(taps.weights, 0.F, std::plus{});
    for (float& weight : taps.weights) weight /= total;
  }
}

std::vector<float> ResamplingFilter::ToMatrix(bool transposed) const {
  const int64_t output_size = std::ssize(taps_);
  std::vector<float> matrix(output_size * input_size_);
  for (int64_t i = 0; i < output_size; ++i) {
    for (int64_t k = taps_[i].first_input; const float weight : taps_[i].weights) {
      matrix[transposed ? k * output_size + i : i * input_size_ + k] = weight;
      ++k;
    }
  }
  return matrix;
}

ImageResizer::ImageResizer(const v1::Field& field, const v1::Config::Image& config)
    : dtype_(field.dtype()),
      is_depth_(!GetImageLayout(field)),
      field_layout_(GetPixelLayout(field).value()),
      output_shape_{.height = config.height() > 0 ? config.height() : field_layout_.height,
                    .width = config.width() > 0 ? config.width() : field_layout_.width,
                    .channels = config.grey() && field_layout_.channels() == 3
                                    ? 1
                                    : field_layout_.channels()},
      row_subsampling_(
          ChooseSubsampling(field_layout_, field_layout_.height / output_shape_.height)),
      column_subsampling_(
          ChooseSubsampling(field_layout_, field_layout_.width / output_shape_.width)),
      input_layout_{.planes = field_layout_.planes,
                    .height = row_subsampling_.GetOutputSize(field_layout_.height),
                    .width = column_subsampling_.GetOutputSize(field_layout_.width),
                    .depth = field_layout_.depth},
      vertical_filter_(input_layout_.height, output_shape_.height),
      horizontal_filter_(input_layout_.width, output_shape_.width),
      gain_(is_depth_ ? 1
                      : static_cast<float>(
                            255 / std::clamp(std::ranges::max(field.high()), 1.0, 255.0))) {}

void ImageResizer::Resize(std::string_view field_bytes, std::span<float> image) const {
  if (input_layout_ == field_layout_) {
    ApplyFilters(field_bytes, image);
  } else {
    ApplyFilters(Subsample(field_bytes), image);
  }
  if (is_depth_) return;
  for (float& pixel : image) pixel = std::clamp(pixel, 0.F, 255.F);
}

std::string ImageResizer::Subsample(std::string_view field_bytes) const {
  const auto [planes, height, width, depth] = field_layout_;
  const int64_t pixel_size = depth * GetDtypeSize(dtype_);
  std::string pixels;
  pixels.reserve(planes * input_layout_.height * input_layout_.width * pixel_size);
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t y = row_subsampling_.first_index(); y < height; y += row_subsampling_.step) {
      for (int64_t x = column_subsampling_.first_index(); x < width; x += column_subsampling_.step)
        pixels += field_bytes.substr(((plane * height + y) * width + x) * pixel_size, pixel_size);
    }
  }
  return pixels;
}

void ImageResizer::ApplyFilters(std::string_view input_bytes, std::span<float> image) const {
  const int64_t depth = input_layout_.depth;
  const int64_t line_size = input_layout_.width * depth;
  const bool to_grayscale = converts_to_grayscale();
  // One output row after the vertical pass, still at the input's width.
  std::vector<float> line(line_size);
  std::ranges::fill(image, 0);
  for (int64_t plane = 0; plane < input_layout_.planes; ++plane) {
    for (int64_t y = 0; y < output_shape_.height; ++y) {
      std::ranges::fill(line, 0);
      const ResamplingFilter::Taps& vertical = vertical_filter_[y];
      VisitElements(dtype_, input_bytes, [&](auto pixels) {
        const auto* input =
            &pixels[(plane * input_layout_.height + vertical.first_input) * line_size];
        float* __restrict sums = line.data();
        for (const float weight : vertical.weights) {
          for (int64_t i = 0; i < line_size; ++i) sums[i] += weight * static_cast<float>(input[i]);
          input += line_size;
        }
      });
      for (int64_t x = 0; x < output_shape_.width; ++x) {
        const ResamplingFilter::Taps& horizontal = horizontal_filter_[x];
        float* pixel = &image[(y * output_shape_.width + x) * output_shape_.channels];
        for (int64_t d = 0; d < depth; ++d) {
          float sum = 0;
          for (int64_t k = horizontal.first_input; const float weight : horizontal.weights) {
            sum += weight * line[k++ * depth + d];
          }
          const int64_t channel = plane * depth + d;
          pixel[to_grayscale ? 0 : channel] +=
              sum * gain_ * (to_grayscale ? kLumaWeights[channel] : 1);
        }
      }
    }
  }
}

}  // namespace daggerfleet
