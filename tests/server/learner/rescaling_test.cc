#include "daggerfleet/server/learner/rescaling.h"

#include <cmath>
#include <string_view>
#include <vector>

#include "gmock/gmock.h"

namespace daggerfleet {
namespace {

using ::testing::ElementsAre;

store::Scaling MakeScaling(const std::vector<float>& input_gains, double action_scale = 1) {
  store::Scaling scaling;
  for (const float gain : input_gains) {
    scaling.add_input_mean(0);
    scaling.add_input_gain(gain);
  }
  scaling.add_action_mean(0);
  scaling.add_action_scale(action_scale);
  return scaling;
}

TEST(RescalingTest, LimitsTheGrowthOfWeights) {
  const store::Scaling previous = MakeScaling({2, 100, 1, 0}, 100);
  const store::Scaling current = MakeScaling({1, 1, 2, 1});
  EXPECT_THAT(MakeInputMap(previous, current, 4).gain, ElementsAre(2, 4, 0.5, 0));
  EXPECT_THAT(MakeInputMap(previous, current, 1).gain, ElementsAre(1, 1, 0.5, 0));
  EXPECT_THAT(MakeOutputMap(previous, current, 4).gain, ElementsAre(4));
}

TEST(RescalingTest, MeasuresDriftInEitherDirection) {
  const struct {
    std::string_view name;
    store::Scaling current;
    double expected;
  } cases[] = {
      {"all by a factor of 3", MakeScaling({3, 3, 3}, 3), 3},
      {"one of three inputs", MakeScaling({5, 1, 1}), 3},
      {"a lower gain", MakeScaling({0.125, 1, 1}), std::sqrt(22)},
      {"a constant input", MakeScaling({0, 1, 1}), 1},
      {"the target", MakeScaling({1, 1, 1}, 5), 5},
  };
  for (const auto& [name, current, expected] : cases)
    EXPECT_DOUBLE_EQ(ComputeScalingDrift(MakeScaling({1, 1, 1}), current), expected) << name;
}

TEST(RescalingTest, MeasuresAConstantInputFromItsFirstVariation) {
  store::Scaling initial = MakeScaling({0, 1});
  FillConstantInputGains(MakeScaling({100, 2}), initial);
  EXPECT_THAT(initial.input_gain(), ElementsAre(100, 1));
}

}  // namespace
}  // namespace daggerfleet
