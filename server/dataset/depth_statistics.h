// Finds the range of values that a depth image really uses, which its space rarely states.

#ifndef DAGGERFLEET_SERVER_DATASET_DEPTH_STATISTICS_H_
#define DAGGERFLEET_SERVER_DATASET_DEPTH_STATISTICS_H_

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/dataset/encoding_spec.h"

namespace daggerfleet {

// Converts one channel to pixels: pixel = clamp((value - low) * gain, 0, 255).
struct DepthScaling {
  std::vector<float> low;
  std::vector<float> gain;
};

// Writes the pixels of a channels-last depth image.
void ConvertDepthToPixels(const DepthScaling& scaling, std::span<const float> depths,
                          std::span<uint8_t> pixels);

// Keeps a fixed-size sample of each channel of one depth image. Thread-compatible.
class DepthStatistics {
 public:
  explicit DepthStatistics(int64_t channel_count) : channels_(channel_count) {}

  // `image` has its channels last. `random` selects the sampled pixels.
  void AddImage(std::span<const float> image, Random random);
  // Maps the range of each channel to the pixels, without the extreme values by which sensors mark
  // invalid readings. Requires at least one image.
  DepthScaling FitScaling() const;

 private:
  struct Channel {
    float min = INFINITY;
    float max = -INFINITY;
    std::vector<float> sample;
  };

  std::vector<Channel> channels_;
  int64_t offered_count_ = 0;  // The pixels that were offered to each channel's sample.
};

// Returns empty statistics for each depth image of `encoding`, in the order of the image encoders.
std::vector<DepthStatistics> MakeDepthStatistics(const EncodingSpec& encoding);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_DEPTH_STATISTICS_H_
