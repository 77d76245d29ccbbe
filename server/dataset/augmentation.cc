#include "daggerfleet/server/dataset/augmentation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace daggerfleet {
namespace {

// Returns the input coordinate that a shift by `fraction` of `size` moves to `coordinate`.
int64_t GetSourceCoordinate(int64_t coordinate, double fraction, int64_t size) {
  return std::clamp<int64_t>(coordinate - std::llround(fraction * static_cast<double>(size)), 0,
                             size - 1);
}

}  // namespace

Augmentation Augmentation::Sample(const v1::Config::Augment& config, Random& random) {
  return {.shift_down = config.shift() * random.Uniform(-1, 1),
          .shift_right = config.shift() * random.Uniform(-1, 1),
          .brightness = static_cast<float>(1 + config.brightness() * random.Uniform(-1, 1)),
          .mirror = config.mirror() && random.UniformInt(2) == 1};
}

void Augmentation::Apply(const FeatureMapShape& shape, const uint8_t* input,
                         uint8_t* output) const {
  std::array<uint8_t, 256> brightness_table{};
  for (int i = 0; i < 256; ++i) {
    brightness_table[i] =
        static_cast<uint8_t>(std::min(std::lround(static_cast<float>(i) * brightness), 255L));
  }
  // For each element of an output line: its offset in the input line.
  std::vector<int32_t> source_offsets;
  source_offsets.reserve(shape.width * shape.channels);
  for (int64_t x = 0; x < shape.width; ++x) {
    const int64_t source_x =
        GetSourceCoordinate(mirror ? shape.width - 1 - x : x, shift_right, shape.width);
    for (int64_t channel = 0; channel < shape.channels; ++channel) {
      source_offsets.push_back(static_cast<int32_t>(source_x * shape.channels + channel));
    }
  }
  for (int64_t y = 0; y < shape.height; ++y) {
    const uint8_t* line =
        input + GetSourceCoordinate(y, shift_down, shape.height) * std::ssize(source_offsets);
    for (const int32_t offset : source_offsets) *output++ = brightness_table[line[offset]];
  }
}

}  // namespace daggerfleet
