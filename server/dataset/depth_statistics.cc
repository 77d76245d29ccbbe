#include "daggerfleet/server/dataset/depth_statistics.h"

#include <algorithm>
#include <ranges>

namespace daggerfleet {
namespace {

constexpr int64_t kSampleSize = 4096;
constexpr int kSampledPixelsPerImage = 64;
// The range extends beyond the central 80% of the values by at most this multiple of their range.
constexpr float kMaxRangeExtension = 2;
// The range of a constant channel, relative to max(1, |value|).
constexpr float kMinRelativeRange = 1e-6F;

}  // namespace

void ConvertDepthToPixels(const DepthScaling& scaling, std::span<const float> depths,
                          std::span<uint8_t> pixels) {
  const size_t channel_count = scaling.low.size();
  for (size_t channel = 0; channel < channel_count; ++channel) {
    const float low = scaling.low[channel];
    const float gain = scaling.gain[channel];
    for (size_t i = channel; i < depths.size(); i += channel_count)
      pixels[i] = static_cast<uint8_t>(std::rint(std::clamp((depths[i] - low) * gain, 0.F, 255.F)));
  }
}

void DepthStatistics::AddImage(std::span<const float> image, Random random) {
  const int64_t channel_count = std::ssize(channels_);
  for (int64_t i = 0; i < std::ssize(image); ++i) {
    Channel& channel = channels_[i % channel_count];
    channel.min = std::min(channel.min, image[i]);
    channel.max = std::max(channel.max, image[i]);
  }
  for (int k = 0; k < kSampledPixelsPerImage; ++k) {
    const int64_t pixel = random.UniformInt(std::ssize(image) / channel_count);
    const int64_t slot =
        offered_count_ < kSampleSize ? offered_count_ : random.UniformInt(offered_count_ + 1);
    ++offered_count_;
    if (slot >= kSampleSize) continue;
    for (const auto& [index, channel] : std::views::enumerate(channels_)) {
      channel.sample.resize(std::min(offered_count_, kSampleSize));
      channel.sample[slot] = image[pixel * channel_count + index];
    }
  }
}

DepthScaling DepthStatistics::FitScaling() const {
  DepthScaling scaling;
  for (Channel channel : channels_) {
    std::ranges::sort(channel.sample);
    const float lower_decile = channel.sample[channel.sample.size() / 10];
    const float upper_decile = channel.sample[channel.sample.size() * 9 / 10];
    const float min_range = kMinRelativeRange * std::max(1.F, std::abs(lower_decile));
    // If the background is constant, the rare values are the signal.
    if (upper_decile - lower_decile > min_range) {
      const float extension = kMaxRangeExtension * (upper_decile - lower_decile);
      channel.min = std::max(channel.min, lower_decile - extension);
      channel.max = std::min(channel.max, upper_decile + extension);
    }
    scaling.low.push_back(channel.min);
    scaling.gain.push_back(255 / std::max(channel.max - channel.min, min_range));
  }
  return scaling;
}

std::vector<DepthStatistics> MakeDepthStatistics(const EncodingSpec& encoding) {
  std::vector<DepthStatistics> statistics;
  for (const InputSpec& input : encoding.inputs) {
    if (input.is_depth_image()) statistics.emplace_back(input.resizer->output_shape().channels);
  }
  return statistics;
}

}  // namespace daggerfleet
