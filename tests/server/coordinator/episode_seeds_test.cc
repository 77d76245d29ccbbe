#include "daggerfleet/server/coordinator/episode_seeds.h"

#include "gtest/gtest.h"

namespace daggerfleet {

namespace {

TEST(EpisodeSeedsTest, EvaluationAndTrainingRangesAreDisjoint) {
  constexpr int64_t kEpisodeCount = 10'000;
  for (int seed = 0; seed < 1000; ++seed) {
    const int64_t selection = ComputeEvaluationSeed(seed, store::Evaluation::SELECTION);
    const int64_t report = ComputeEvaluationSeed(seed, store::Evaluation::REPORT);
    const int64_t calibration = ComputeEvaluationSeed(seed, store::Evaluation::CALIBRATION);
    const int64_t training = ComputeTrainingSeed(seed, seed % 7);
    const int64_t confirmation = ComputeEvaluationSeed(seed, store::Evaluation::CONFIRMATION);
    EXPECT_LT(selection + kEpisodeCount, confirmation);
    EXPECT_LT(confirmation + kEpisodeCount, report);
    EXPECT_FALSE(IsTestSeed(confirmation + kEpisodeCount));
    EXPECT_LT(report + kEpisodeCount, calibration);
    EXPECT_LT(calibration + kEpisodeCount, training);
    EXPECT_LT(training, int64_t{3} << 29);
  }
}

}  // namespace

}  // namespace daggerfleet
