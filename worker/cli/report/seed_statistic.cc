#include "daggerfleet/worker/cli/report/seed_statistic.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "daggerfleet/core/policy/score.h"
#include "daggerfleet/worker/cli/output/format.h"

namespace daggerfleet::cli {
namespace {

constexpr size_t kMinSeedsForConfidenceInterval = 5;

}  // namespace

SeedStatistic ComputeSeedStatistic(std::vector<double> values, const FigureSpec& spec) {
  if (values.empty()) return {};
  const double mean = EstimateMean(values).mean;
  const double margin = ComputeConfidenceMargin(values);
  const Interval confidence_interval = {std::max(mean - margin, spec.min),
                                        std::min(mean + margin, spec.max)};
  const auto [min, max] = std::ranges::minmax(values);
  const bool has_enough_seeds = values.size() >= kMinSeedsForConfidenceInterval;
  return {.values = std::move(values),
          .mean = mean,
          .confidence_interval = confidence_interval,
          .displayed_interval = has_enough_seeds ? confidence_interval : Interval{min, max}};
}

std::string FormatSeedStatistic(const SeedStatistic& statistic) {
  std::string mean = FormatNumber(statistic.mean, !statistic.values.empty());
  const std::string low = FormatNumber(statistic.displayed_interval.low);
  const std::string high = FormatNumber(statistic.displayed_interval.high);
  if (low == high) return mean;
  return absl::StrFormat("%s (%s to %s)", mean, low, high);
}

std::string DescribeIntervals(size_t seed_count) {
  if (seed_count == 1) return "Results of 1 seed.";
  if (seed_count < kMinSeedsForConfidenceInterval) {
    return absl::StrFormat(
        "Means over %d seeds, with the range of the seeds. With %d or more seeds, the range is "
        "replaced by a 95%% confidence interval.",
        seed_count, kMinSeedsForConfidenceInterval);
  }
  return absl::StrFormat(
      "Means over %d seeds, with 95%% confidence intervals, or with the range of the seeds where "
      "fewer than %d have a value.",
      seed_count, kMinSeedsForConfidenceInterval);
}

}  // namespace daggerfleet::cli
