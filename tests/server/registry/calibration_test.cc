#include "daggerfleet/server/registry/calibration.h"

#include "daggerfleet/core/util/random.h"
#include "harness/test_util.h"

namespace daggerfleet {
namespace {

v1::Config::Calibration MakeConfig(int lead_steps = 5) {
  v1::Config::Calibration config;
  config.set_miss_rate(0.05);
  config.set_lead_steps(lead_steps);
  return config;
}

// The doubt is `alarm_score` 5 steps before the failure, and much higher at later steps.
v1::EpisodeResult MakeFailedEpisode(float alarm_score) {
  v1::EpisodeResult episode;
  episode.set_failed(true);
  episode.set_first_failure(6);
  for (const float doubt : {0.F, alarm_score, 99.F, 0.F, 0.F, 0.F, 0.F, 99.F}) {
    episode.add_doubts(doubt);
  }
  return episode;
}

TEST(CalibrationTest, HasNoThresholdUntil19EpisodesHaveFailed) {
  const v1::Config::Calibration config = MakeConfig();
  store::CalibrationScores scores;
  for (int i = 18; i >= 1; --i) AddCalibrationEpisode(config, MakeFailedEpisode(i), scores);
  EXPECT_FALSE(ComputeCalibration(config, scores).has_threshold());
  EXPECT_THAT(ComputeCalibration(config, scores).note(),
              HasSubstr("needs 19 failing episodes, but 18 of 18"));
  AddCalibrationEpisode(config, MakeFailedEpisode(19), scores);
  EXPECT_EQ(ComputeCalibration(config, scores).threshold(), 1);
  for (int i = 20; i <= 39; ++i) AddCalibrationEpisode(config, MakeFailedEpisode(i), scores);
  const v1::Calibration calibration = ComputeCalibration(config, scores);
  EXPECT_EQ(calibration.threshold(), 2);
  // Five steps up to each failure have zero doubt, and four of them are within `lead_steps` of it.
  EXPECT_EQ(calibration.curve(0).steps(), 5 * 39);
  EXPECT_DOUBLE_EQ(calibration.curve(0).failure_rate(), 0.8);
}

TEST(CalibrationTest, GuardThresholdIsTheMinimumDoubtInTheWindowBeforeTheDeadline) {
  const v1::Config::Calibration config = MakeConfig(/*lead_steps=*/2);
  v1::EpisodeResult episode;
  for (const float doubt : {9, 1, 4, 3, 5, 2, 0}) episode.add_doubts(doubt);
  episode.set_failed(true);
  episode.set_first_failure(6);
  store::CalibrationScores scores;
  for (int i = 0; i < 19; ++i) AddCalibrationEpisode(config, episode, scores);
  EXPECT_EQ(ComputeCalibration(config, scores).threshold(), 9);
  EXPECT_EQ(ComputeCalibration(config, scores).guard_threshold(), 3);
}

TEST(CalibrationTest, HasNoThresholdIfFailuresOccurWithinTheLeadSteps) {
  const v1::Config::Calibration config = MakeConfig(/*lead_steps=*/7);
  store::CalibrationScores scores;
  for (int i = 0; i < 30; ++i) AddCalibrationEpisode(config, MakeFailedEpisode(1), scores);
  EXPECT_FALSE(ComputeCalibration(config, scores).has_threshold());
  EXPECT_THAT(ComputeCalibration(config, scores).note(), HasSubstr("too early"));
}

TEST(CalibrationTest, NewEpisodesAreMissedAtTheConfiguredRate) {
  constexpr int kTrialCount = 400;
  const v1::Config::Calibration config = MakeConfig();
  Random random(0);
  double mean_miss_rate = 0;
  for (int trial = 0; trial < kTrialCount; ++trial) {
    store::CalibrationScores scores;
    for (int i = 0; i < 59; ++i) {
      AddCalibrationEpisode(config, MakeFailedEpisode(random.Uniform()), scores);
    }
    // Scores are uniform on [0, 1), so the miss rate equals the threshold.
    mean_miss_rate += ComputeCalibration(config, scores).threshold() / kTrialCount;
  }
  EXPECT_NEAR(mean_miss_rate, 0.05, 0.005);
}

}  // namespace
}  // namespace daggerfleet
