#include "daggerfleet/server/dataset/column_statistics.h"

#include <array>
#include <cmath>
#include <ranges>
#include <string_view>

#include "daggerfleet/core/util/random.h"
#include "gmock/gmock.h"

namespace daggerfleet {
namespace {

using enum OutlierRule;

ColumnSummary SummarizeValues(const std::vector<double>& values, OutlierRule rule) {
  ColumnStatistics statistics(std::array{rule});
  for (const double value : values) statistics.AddRow(std::array{value});
  return statistics.Summarize(0);
}

// Returns first, first + step, and so on.
std::vector<double> MakeSequence(int count, double first, double step) {
  return {std::from_range, std::views::iota(0, count) |
                               std::views::transform([=](int i) { return first + i * step; })};
}

TEST(ColumnStatisticsTest, ExcludesOnlyOutliers) {
  const std::vector<double> uniform = MakeSequence(1001, -1, 0.002);
  const std::vector<double> zeros(1000);
  const struct {
    std::string_view name;
    OutlierRule rule;
    std::vector<double> first_values;
    std::vector<double> other_values;
    int expected_outlier_count;
  } cases[] = {
      {"ordinary", kSensitive, {}, uniform, 0},
      {"within 32 deviations", kSensitive, {15}, uniform, 0},
      {"both sides, of any size", kSensitive, {1e29, -65535, 50, 1e9}, uniform, 4},
      {"a repeated sentinel", kSensitive, std::vector(40, 255.0), uniform, 40},
      {"more than 5%", kSensitive, std::vector(60, 255.0), uniform, 0},
      {"a dropout on a large offset", kSensitive, {0}, MakeSequence(999, 1e9, 0.001), 1},
      {"a sparse signal", kSensitive, MakeSequence(10, 1, 1), zeros, 0},
      {"a corrupt sparse signal", kSensitive, {1, 2, 3, 65535}, zeros, 1},
      {"too few values", kSensitive, {65535}, MakeSequence(10, 0, 1), 0},
      {"one large label", kConservative, {100}, uniform, 1},
      {"recurring large labels", kConservative, std::vector(10, 100.0), uniform, 0},
      {"a first key press", kConservative, {1}, zeros, 0},
      {"a corrupt constant label", kConservative, {65535}, zeros, 1},
      {"no rule", kNone, {1e9}, uniform, 0},
  };
  for (const auto& [name, rule, first_values, other_values, expected_outlier_count] : cases) {
    SCOPED_TRACE(name);
    std::vector<double> values = first_values;
    values.append_range(other_values);
    const ColumnSummary summary = SummarizeValues(values, rule);
    EXPECT_EQ(summary.outlier_count, expected_outlier_count);
    const auto is_outlier = [&](double value) {
      return std::abs(value - summary.mean) > summary.outlier_threshold;
    };
    EXPECT_EQ(std::erase_if(values, is_outlier), expected_outlier_count);
    double squared_sum = 0;
    for (const double value : values) squared_sum += std::pow(value - summary.mean, 2);
    const double expected_deviation = std::sqrt(squared_sum / static_cast<double>(values.size()));
    EXPECT_NEAR(summary.standard_deviation, expected_deviation, 1e-6 * expected_deviation);
  }
}

TEST(ColumnStatisticsTest, DoesNotDependOnTheOrderOfRows) {
  Random random(0);
  std::vector<double> values;
  values.reserve(2000);
  for (int i = 0; i < 2000; ++i) values.push_back(random.Normal() * (i % 100 == 0 ? 1e12 : 1));
  const ColumnSummary expected = SummarizeValues(values, kSensitive);
  EXPECT_EQ(expected.outlier_count, 20);
  std::ranges::sort(values);
  for (int pass = 0; pass < 2; ++pass) {
    const ColumnSummary summary = SummarizeValues(values, kSensitive);
    EXPECT_NEAR(summary.mean, expected.mean, 1e-12);
    EXPECT_NEAR(summary.standard_deviation, expected.standard_deviation, 1e-12);
    std::ranges::reverse(values);
  }
}

TEST(ColumnStatisticsTest, IgnoresMissingValues) {
  EXPECT_EQ(SummarizeValues({NAN}, kSensitive).mean, 0);
  EXPECT_EQ(SummarizeValues({1, NAN, 3}, kSensitive).mean, 2);
}

}  // namespace
}  // namespace daggerfleet
