// Detects image fields and their memory layout.

#ifndef DAGGERFLEET_CORE_DATA_IMAGE_LAYOUT_H_
#define DAGGERFLEET_CORE_DATA_IMAGE_LAYOUT_H_

#include <cstdint>
#include <optional>

#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// The elements as [planes, height, width, depth]. CHW has a depth of 1, HWC has one plane, and a
// stack of HWC frames has one plane per frame.
struct ImageLayout {
  int64_t planes = 1;
  int64_t height = 0;
  int64_t width = 0;
  int64_t depth = 1;

  int64_t channels() const { return planes * depth; }
  bool operator==(const ImageLayout&) const = default;
};

// Returns the layout of any Box that is shaped like an image, whatever its dtype and bounds, such
// as a depth image of uint16 or float32. It has 2 to 4 dimensions, a height and width of at least
// 12, and at most 64 channels.
std::optional<ImageLayout> GetPixelLayout(const v1::Field& field);

// Whether `field` is an RGB image or a stack of them: uint8 in [0, 255], with three channels as the
// first or the last axis of a frame.
bool IsColourImage(const v1::Field& field);

// Returns nullopt unless `field` is an image: a Box of uint8 with 2 to 4 dimensions, or of floats
// in [0, 1] or [0, 255] with 3 or 4 dimensions. Height and width must be at least 12, and there may
// be at most 64 channels.
std::optional<ImageLayout> GetImageLayout(const v1::Field& field);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_DATA_IMAGE_LAYOUT_H_
