#include "daggerfleet/server/learner/model/head_metrics.h"

#include <cmath>

#include "harness/run_definition.h"

namespace daggerfleet {
namespace {

TEST(HeadMetricsTest, ReportsSteeringErrorsAndCollisionsForDronet) {
  const v1::Spaces spaces = MakeSpaces(Box({200, 200}, 0, 255, "uint8"), Box({-1., 0.}, {1., 2.}));
  const store::RunDefinition run = MakeRunDefinition("model: dronet", spaces);
  HeadMetrics metrics(run);
  // A speed below 1 is a collision. The rows are two true positives, a false negative, a false
  // positive and a true negative. The last row's steering is masked.
  const std::vector<float> actions = {0.6, 0.2, -0.4, 0.9, 0.8, 1.5, -0.2, 0.5, 1, 2};
  const std::vector<float> labels = {0.5, 0, -0.5, 0, 0.5, 0, -0.5, 2, 0, 2};
  metrics.AddRows(AsBytes<float>(actions), AsBytes<float>(labels),
                  std::string_view("\0\0\0\0\0\0\0\0\1\0", 10));
  const auto summary = metrics.Summarize();
  EXPECT_EQ(summary[0].name(), "steering");
  EXPECT_EQ(summary[0].rows(), 4);
  EXPECT_NEAR(summary[0].rmse(), std::sqrt(0.05), 1e-6);
  EXPECT_NEAR(summary[0].explained_variance(), 1 - 0.01 / 0.25, 1e-6);
  EXPECT_EQ(summary[1].name(), "collision");
  EXPECT_DOUBLE_EQ(summary[1].accuracy(), 0.6);
  EXPECT_DOUBLE_EQ(summary[1].f1(), 2.0 / 3);
}

TEST(HeadMetricsTest, AveragesF1OverTheClassesOfADiscreteAction) {
  const store::RunDefinition run =
      MakeRunDefinition("", MakeSpaces(Box({1}, 0, 1), Discrete(3, 5)));
  HeadMetrics metrics(run);
  const std::vector<int64_t> actions = {5, 5, 6, 7};
  const std::vector<int64_t> labels = {5, 6, 6, 7};
  metrics.AddRows(AsBytes<int64_t>(actions), AsBytes<int64_t>(labels), "");
  const v1::Head summary = metrics.Summarize()[0];
  EXPECT_EQ(summary.name(), "action");
  EXPECT_FALSE(summary.has_rmse());
  EXPECT_DOUBLE_EQ(summary.accuracy(), 0.75);
  EXPECT_DOUBLE_EQ(summary.f1(), (2.0 / 3 + 2.0 / 3 + 1) / 3);
}

TEST(HeadMetricsTest, MeasuresErrorsAgainstLabelsBeyondTheBounds) {
  const store::RunDefinition run =
      MakeRunDefinition("", MakeSpaces(Box({1}, 0, 1), Box({1}, -1, 1)));
  HeadMetrics metrics(run);
  const std::vector<float> actions = {1, -1};
  const std::vector<float> labels = {4, -4};
  metrics.AddRows(AsBytes<float>(actions), AsBytes<float>(labels), "");
  EXPECT_DOUBLE_EQ(metrics.Summarize()[0].rmse(), 3);
  EXPECT_DOUBLE_EQ(metrics.Summarize()[0].explained_variance(), 1 - 9.0 / 16);
}

}  // namespace
}  // namespace daggerfleet
