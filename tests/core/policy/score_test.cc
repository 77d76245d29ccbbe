#include "daggerfleet/core/policy/score.h"

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

TEST(ScoreTest, ConfidenceMarginMatchesStudentsT) {
  EXPECT_NEAR(ComputeConfidenceMargin(std::vector<double>{1, 3}), 12.706, 1e-9);
  std::vector<double> samples(21, 0);
  samples[0] = 21;
  EXPECT_NEAR(ComputeConfidenceMargin(samples), 2.086, 0.003);
}

TEST(ScoreTest, WilsonIntervalSolvesTheScoreEquation) {
  // Each bound p satisfies (rate - p)^2 = 1.96^2 p (1 - p) / n.
  const struct {
    int success_count;
    int trial_count;
    Interval expected;
  } cases[] = {{0, 0, {0, 1}},
               {0, 20, {0, 0.1611}},
               {5, 10, {0.2366, 0.7634}},
               {45, 50, {0.7864, 0.9565}},
               {30, 30, {0.8865, 1}}};
  for (const auto& [success_count, trial_count, expected] : cases) {
    const Interval interval = ComputeWilsonInterval(success_count, trial_count);
    EXPECT_NEAR(interval.low, expected.low, 1e-4) << success_count;
    EXPECT_NEAR(interval.high, expected.high, 1e-4) << success_count;
  }
}

TEST(ScoreTest, SummarizesSuccessOverallAndByTask) {
  std::vector<v1::EpisodeResult> results(5);
  for (int i = 0; i < 3; ++i) {
    results[i].set_task("lift");
    results[i].set_success(i > 0);
  }
  results[3].set_success(true);
  results[4].set_task("walk");
  const v1::Score score = SummarizeEpisodes(results);
  EXPECT_EQ(score.episodes(), 5);
  EXPECT_EQ(score.success_rate(), 0.75);
  ASSERT_EQ(score.by_task().size(), 2);
  EXPECT_DOUBLE_EQ(score.by_task().at("lift").success_rate(), 2.0 / 3);
  EXPECT_EQ(score.by_task().at("lift").success_interval_size(), 2);
  EXPECT_FALSE(score.by_task().at("walk").has_success_rate());
}

TEST(ScoreTest, AveragesMetricsByTheirWeights) {
  std::vector<v1::EpisodeResult> results(2);
  results[0].mutable_metrics()->insert({{"weighted", 1}, {"unweighted", 1}, {"partial", 1}});
  results[0].mutable_metric_weights()->insert({"weighted", 3});
  results[1].mutable_metrics()->insert({{"weighted", 0}, {"unweighted", 0}});
  const v1::Score score = SummarizeEpisodes(results);
  EXPECT_EQ(score.metrics().at("weighted"), 0.75);
  EXPECT_EQ(score.metrics().at("unweighted"), 0.5);
  EXPECT_EQ(score.metrics().at("partial"), 0.5);
}

}  // namespace
}  // namespace daggerfleet
