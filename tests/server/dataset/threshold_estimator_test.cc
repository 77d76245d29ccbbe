#include "daggerfleet/server/dataset/threshold_estimator.h"

#include <array>
#include <cmath>
#include <utility>

#include "server/dataset/stored_run.h"

namespace daggerfleet {
namespace {

TEST(TakeoverThresholdTest, AveragesTheLastQuarter) {
  const std::pair<std::vector<float>, std::optional<double>> cases[] = {
      {{1, 2, 3}, std::nullopt}, {{7, 7, 7, 3}, 3}, {{0, 8, 8, 8, 8, 8, 1, 2, 6}, 3}};
  for (const auto& [doubts, expected] : cases) {
    EXPECT_EQ(ComputeTakeoverThreshold(doubts), expected);
  }
}

TEST(InterpolateQuantileTest, InterpolatesAndExtrapolatesOnALogarithmicScale) {
  const std::array quantiles = {1.F, 2.F, 4.F};
  const std::pair<double, double> cases[] = {
      {1, 0}, {std::exp2(-0.75), 3}, {0.5, 4}, {0.25, 4 * 1.25 * 1.25}};
  for (const auto& [fraction, expected] : cases) {
    EXPECT_NEAR(InterpolateQuantile(quantiles, fraction), expected, 1e-6) << fraction;
  }
  EXPECT_EQ(InterpolateQuantile({}, 0.5), 0);
}

TEST(ThresholdEstimatorTest, OnlyAChangeFromThePolicyToTheExpertIsATakeover) {
  using enum ControlMode;
  const struct {
    std::vector<ControlMode> modes;
    size_t expected_takeover_count;
  } cases[] = {{{kPolicy, kExpert, kExpert, kPolicy, kExpert}, 2},
               {{kPolicy, kSafetyStop, kExpert}, 0},
               {{kExpert, kSafetyStop, kExpert}, 0},
               {{kStandby, kExpert}, 0},
               {{kSafetyStop, kPolicy, kExpert}, 1}};
  StoredRun run;
  ThresholdEstimator estimator(run.store(), run.definition());
  int64_t episode = 0;
  size_t expected_total = 0;
  for (const auto& [modes, expected_takeover_count] : cases) {
    ++episode;
    for (const ControlMode mode : modes) {
      run.AppendRows(
          {{.episode = episode, .expert_in_control = mode == kExpert, .control_mode = mode}});
    }
    expected_total += expected_takeover_count;
    EXPECT_EQ(estimator.ReadTakeoverDoubts(run.OpenDataset())->size(), expected_total);
  }
}

TEST(ThresholdEstimatorTest, OmitsHiddenTakeoversAndReadsNoFrames) {
  StoredRun run;
  for (const int episode : {1, 2}) {
    run.AppendRows({{.episode = episode, .step = 0},
                    {.episode = episode,
                     .step = 1,
                     .expert_in_control = true,
                     .doubt = static_cast<float>(episode)}});
  }
  run.DamageFrame({1, 1});
  ThresholdEstimator estimator(run.store(), run.definition());
  EXPECT_THAT(*estimator.ReadTakeoverDoubts(run.OpenDataset()), ElementsAre(1, 2));
  run.DiscardEpisode(1);
  EXPECT_THAT(*estimator.ReadTakeoverDoubts(run.OpenDataset()), ElementsAre(2));
  EXPECT_FALSE(run.TakeDamageReports());
}

}  // namespace
}  // namespace daggerfleet
