#include "daggerfleet/worker/image.h"

#include <algorithm>
#include <cmath>

namespace daggerfleet {
namespace {

// Returns the nearest pixel boundary in [0, size].
int RoundAndClip(double coordinate, int size) {
  return static_cast<int>(std::lround(std::clamp<double>(coordinate, 0, size)));
}

}  // namespace

void Image::FillRectangle(double left, double top, double right, double bottom, Color color) {
  const int first_column = RoundAndClip(left, width);
  const int column_count = RoundAndClip(right, width) - first_column;
  if (column_count <= 0) return;
  for (int row = RoundAndClip(top, height), end = RoundAndClip(bottom, height); row < end; ++row) {
    std::fill_n(&at(first_column, row), column_count, color);
  }
}

void Image::FillRotatedRectangle(double center_x, double center_y, double length, double thickness,
                                 double angle, Color color) {
  const double radius = std::hypot(length, thickness) / 2;
  const double cosine = std::cos(angle);
  const double sine = std::sin(angle);
  const int first_column = RoundAndClip(center_x - radius, width);
  const int end_column = RoundAndClip(center_x + radius, width);
  const int end_row = RoundAndClip(center_y + radius, height);
  for (int row = RoundAndClip(center_y - radius, height); row < end_row; ++row) {
    for (int column = first_column; column < end_column; ++column) {
      const double dx = column + 0.5 - center_x;
      const double dy = center_y - row - 0.5;
      if (std::abs(dx * cosine + dy * sine) < length / 2 &&
          std::abs(dy * cosine - dx * sine) < thickness / 2) {
        at(column, row) = color;
      }
    }
  }
}

}  // namespace daggerfleet
