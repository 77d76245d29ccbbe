#include "daggerfleet/worker/image.h"

#include <string>

#include "gtest/gtest.h"

namespace daggerfleet {
namespace {

constexpr Color kWhite = {255, 255, 255};

// Returns the rows separated by '/', with '#' for a white pixel.
std::string FormatImage(const Image& image) {
  std::string text;
  for (int y = 0; y < image.height; ++y) {
    if (y > 0) text += '/';
    for (int x = 0; x < image.width; ++x) text += image.at(x, y) == kWhite ? '#' : '.';
  }
  return text;
}

TEST(ImageTest, FillRectangleRoundsAndClips) {
  Image image(3, 3);
  image.FillRectangle(-5, 0.6, 1.6, 99, kWhite);
  image.FillRectangle(7, 0, 9, 3, kWhite);
  EXPECT_EQ(FormatImage(image), ".../##./##.");
}

TEST(ImageTest, FillRotatedRectangleRotatesCounterclockwise) {
  Image image(3, 3);
  image.FillRotatedRectangle(1.5, 1.5, 10, 0.5, 0.785, kWhite);
  EXPECT_EQ(FormatImage(image), "..#/.#./#..");
}

}  // namespace
}  // namespace daggerfleet
