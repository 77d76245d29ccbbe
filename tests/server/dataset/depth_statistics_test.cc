#include "daggerfleet/server/dataset/depth_statistics.h"

#include <ranges>

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

using ::testing::ElementsAre;

// Fits a single channel to 20 copies of `image`, and converts `depths`.
std::vector<uint8_t> ConvertDepths(const std::vector<float>& image,
                                   const std::vector<float>& depths) {
  DepthStatistics statistics(1);
  for (int i = 0; i < 20; ++i) statistics.AddImage(image, Random(i));
  std::vector<uint8_t> pixels(depths.size());
  ConvertDepthToPixels(statistics.FitScaling(), depths, pixels);
  return pixels;
}

TEST(DepthStatisticsTest, MapsTheUsedRangeToAllPixels) {
  std::vector<float> image(std::from_range, std::views::iota(500, 1011));
  EXPECT_THAT(ConvertDepths(image, {0, 500, 700, 1010, 9999}), ElementsAre(0, 0, 100, 255, 255));
  // Invalid readings cost less than two thirds of the resolution.
  image.resize(image.size() + 20, 65535);
  EXPECT_GT(ConvertDepths(image, {1010}).front(), 85);
}

TEST(DepthStatisticsTest, KeepsASmallObjectOnAConstantBackground) {
  std::vector<float> image(1000, 4);
  EXPECT_THAT(ConvertDepths(image, {4}), ElementsAre(0));
  image[7] = 1;
  EXPECT_THAT(ConvertDepths(image, {1, 2, 4}), ElementsAre(0, 85, 255));
}

}  // namespace
}  // namespace daggerfleet
