// An RGB image, with the drawing primitives that tasks and videos need.

#ifndef DAGGERFLEET_WORKER_IMAGE_H_
#define DAGGERFLEET_WORKER_IMAGE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace daggerfleet {

using Color = std::array<uint8_t, 3>;  // Red, green, blue.

// Coordinates are in pixels, with x to the right and y downward. Drawing is clipped to the image;
// at() does not check its bounds.
struct Image {
  Image() = default;
  Image(int width, int height, Color background = {})
      : width(width), height(height), pixels(static_cast<size_t>(width) * height, background) {}

  Color& at(int x, int y) { return pixels[static_cast<size_t>(y) * width + x]; }
  const Color& at(int x, int y) const { return pixels[static_cast<size_t>(y) * width + x]; }

  // Rounds the edges to the nearest pixel boundary.
  void FillRectangle(double left, double top, double right, double bottom, Color color);
  // The side `length` is horizontal at an `angle` of 0. `angle` is in radians, counterclockwise.
  void FillRotatedRectangle(double center_x, double center_y, double length, double thickness,
                            double angle, Color color);

  int width = 0;
  int height = 0;
  std::vector<Color> pixels;  // Row-major.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_IMAGE_H_
