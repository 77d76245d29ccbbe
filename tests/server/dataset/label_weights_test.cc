#include "daggerfleet/server/dataset/label_weights.h"

#include <string_view>
#include <vector>

#include "gtest/gtest.h"

namespace daggerfleet {
namespace {

TEST(LabelWeightsTest, CorrectionsGetAtLeastTheirShare) {
  const struct {
    std::string_view name;
    std::vector<WeightedLabel> labels;
    double share;
    std::vector<double> expected;
  } cases[] = {
      {"scaled up", {{1, true}, {1}, {1}, {1}, {1}}, 0.5, {2.5, 0.625, 0.625, 0.625, 0.625}},
      {"never scaled down", {{1, true}, {1, true}, {1}}, 0.5, {1, 1, 1}},
      {"after the rules", {{1, true}, {6}, {2}}, 0.5, {1.5, 1.125, 0.375}},
      {"no corrections", {{3}, {1}}, 0.5, {1.5, 0.5}},
      {"only corrections", {{2, true}, {2, true}}, 1, {1, 1}},
      {"the whole weight", {{1, true}, {1}}, 1, {2, 0}},
  };
  for (const auto& [name, labels, share, expected] : cases) {
    SCOPED_TRACE(name);
    const LabelWeights weights(labels, share);
    for (int i = 0; i < std::ssize(labels); ++i) {
      EXPECT_NEAR(weights.GetWeight(i), expected[i], 1e-6);
      EXPECT_GT(weights.GetWeight(i), 0);
    }
  }
}

TEST(LabelWeightsTest, FindsTheLabelAtAQuantileOfARange) {
  const LabelWeights weights(std::vector<WeightedLabel>{{1}, {6}, {1}, {2}}, 0);
  const struct {
    double quantile;
    int64_t begin, end, expected;
  } cases[] = {{0, 0, 4, 0},     {0.11, 0, 4, 1}, {0.69, 0, 4, 1}, {0.75, 0, 4, 2},
               {0.999, 0, 4, 3}, {0.3, 2, 4, 2},  {0.4, 2, 4, 3},  {0.999, 0, 1, 0}};
  for (const auto& [quantile, begin, end, expected] : cases) {
    EXPECT_EQ(weights.FindLabel(quantile, begin, end), expected) << quantile;
  }
  EXPECT_EQ(LabelWeights().FindLabel(0.5, 10, 20), 15);
}

}  // namespace
}  // namespace daggerfleet
