#include "daggerfleet/core/data/image_layout.h"

#include <algorithm>

#include "daggerfleet/core/data/space.h"

namespace daggerfleet {
namespace {

constexpr int64_t kMinImageSide = 12;
constexpr int64_t kMaxChannels = 64;

bool HoldsPixels(const v1::Field& field) {
  if (field.dtype() == "uint8") return true;
  return IsFloating(field.dtype()) && field.shape_size() > 2 && field.low_size() == 1 &&
         field.high_size() == 1 && field.low(0) == 0 &&
         (field.high(0) == 1 || field.high(0) == 255);
}

}  // namespace

std::optional<ImageLayout> GetPixelLayout(const v1::Field& field) {
  const auto& shape = field.shape();
  const int rank = shape.size();
  if (field.kind() != v1::Field::BOX || rank < 2 || rank > 4) return std::nullopt;
  // Of the first and the last of the three image axes, the shorter is the channel axis.
  const bool channels_last = rank > 2 && shape[rank - 1] < shape[rank - 3];
  const int height_axis = rank - (channels_last ? 3 : 2);
  ImageLayout layout{.height = shape[height_axis],
                     .width = shape[height_axis + 1],
                     .depth = channels_last ? shape[rank - 1] : 1};
  for (int i = 0; i < height_axis; ++i) layout.planes *= shape[i];
  if (layout.height < kMinImageSide || layout.width < kMinImageSide ||
      layout.channels() > kMaxChannels) {
    return std::nullopt;
  }
  return layout;
}

bool IsColourImage(const v1::Field& field) {
  const std::optional<ImageLayout> layout = GetPixelLayout(field);
  if (!layout || field.dtype() != "uint8" || field.shape_size() < 3) return false;
  const int rank = field.shape_size();
  const int64_t channel_count = std::min(field.shape(rank - 3), field.shape(rank - 1));
  return channel_count == 3 &&
         std::ranges::all_of(field.low(), [](double low) { return low == 0; }) &&
         std::ranges::all_of(field.high(), [](double high) { return high == 255; });
}

std::optional<ImageLayout> GetImageLayout(const v1::Field& field) {
  return HoldsPixels(field) ? GetPixelLayout(field) : std::nullopt;
}

}  // namespace daggerfleet
