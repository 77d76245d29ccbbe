#include "daggerfleet/core/data/image_layout.h"

#include "harness/test_util.h"
#include "harness/test_vectors.h"

namespace daggerfleet {
namespace {

TEST(ImageLayoutTest, FindsTheChannelAxis) {
  const auto get_layout = [](const std::vector<int64_t>& shape) {
    return GetImageLayout(Box(shape, 0, 255, "uint8"));
  };
  EXPECT_EQ(get_layout({48, 64, 3}), ImageLayout(1, 48, 64, 3));
  EXPECT_EQ(get_layout({3, 48, 64}), ImageLayout(3, 48, 64, 1));
  EXPECT_EQ(get_layout({48, 64}), ImageLayout(1, 48, 64, 1));
  EXPECT_EQ(get_layout({4, 48, 64, 3}), ImageLayout(4, 48, 64, 3));
  EXPECT_EQ(get_layout({4, 3, 48, 64}), ImageLayout(12, 48, 64, 1));
  EXPECT_FALSE(get_layout({7, 7, 3}));
  EXPECT_TRUE(GetImageLayout(Box({48, 64, 1}, 0, 1)));
  EXPECT_FALSE(GetImageLayout(Box({48, 64, 3}, -9, 9)));
}

TEST(ImageLayoutTest, MatchesTestVectors) {
  for (const Json& vector : LoadTestVectors("image_layout")) {
    SCOPED_TRACE(vector["name"].get<std::string>());
    std::optional<ImageLayout> expected;
    if (const Json& layout = vector["expected"]; !layout.is_null()) {
      expected = {layout["planes"], layout["height"], layout["width"], layout["depth"]};
    }
    EXPECT_EQ(GetImageLayout(ParseMessage<v1::Field>(vector["field"])), expected);
  }
}

}  // namespace
}  // namespace daggerfleet
