#include "daggerfleet/server/dataset/column_statistics.h"

#include <functional>
#include <ranges>

namespace daggerfleet {
namespace {

// The limits in the comment of OutlierRule.
constexpr double kMinOutlierDeviations = 32;
constexpr double kMinOutlierGapRatio = 2;
constexpr double kMaxOutlierFraction = 0.05;
constexpr int64_t kMinExtremesPerSide = 2;
constexpr int64_t kMaxExtremesPerSide = 64;
constexpr int64_t kMaxExtremesOverColumns = kMaxExtremesPerSide * 16'384;

// A standard deviation within these tolerances is rounding error.
constexpr double kAbsoluteTolerance = 1e-12;
constexpr double kRelativeTolerance = 1e-7;
// With OutlierRule::kConservative, this multiple of max(1, |mean|) replaces the standard deviation
// of a column that is mostly constant.
constexpr double kConstantColumnSpread = 10;

int32_t ComputeExtremesPerSide(int64_t column_count) {
  return static_cast<int32_t>(
      std::clamp(kMaxExtremesOverColumns / std::max<int64_t>(column_count, 1), kMinExtremesPerSide,
                 kMaxExtremesPerSide));
}

}  // namespace

void ColumnStatistics::Moments::Add(double value, double value_count) {
  if (count == 0) origin = value;
  const double difference = value - origin;
  count += value_count;
  sum += value_count * difference;
  squared_sum += value_count * difference * difference;
  min = std::min(min, value);
  max = std::max(max, value);
}

double ColumnStatistics::Moments::GetStandardDeviation() const {
  const double mean_difference = sum / count;
  return std::sqrt(std::max(0.0, squared_sum / count - mean_difference * mean_difference));
}

void ColumnStatistics::Column::Add(double value) {
  if (rule == OutlierRule::kNone || (value >= interior.min && value <= interior.max)) {
    interior.Add(value, 1);
    return;
  }
  const auto entry = std::ranges::lower_bound(extremes, value, {}, &ValueCount::value);
  if (entry != extremes.end() && entry->value == value) {
    ++entry->count;
    return;
  }
  extremes.insert(entry, {.value = value, .count = 1});
  if (std::ssize(extremes) <= int64_t{2} * extremes_per_side) return;
  const auto middle = extremes.begin() + extremes_per_side;
  interior.Add(middle->value, middle->count);
  extremes.erase(middle);
}

std::vector<ColumnStatistics::ValueCount> ColumnStatistics::Column::SplitByRank(
    Moments& inliers) const {
  const double total_count = std::ranges::fold_left(
      extremes | std::views::transform(&ValueCount::count), interior.count, std::plus{});
  const auto count_candidates = [&](auto entries_from_outside) {
    int64_t entry_count = 0;
    double value_count = 0;
    for (const ValueCount& entry : entries_from_outside | std::views::take(extremes_per_side)) {
      value_count += entry.count;
      if (value_count > kMaxOutlierFraction * total_count) break;
      ++entry_count;
    }
    return entry_count;
  };
  const int64_t begin = count_candidates(std::span(extremes));
  const int64_t end = std::ssize(extremes) - count_candidates(extremes | std::views::reverse);
  std::vector<ValueCount> candidates;
  for (int64_t i = 0; i < std::ssize(extremes); ++i) {
    if (i >= begin && i < end) {
      inliers.Add(extremes[i].value, extremes[i].count);
    } else {
      candidates.push_back(extremes[i]);
    }
  }
  return candidates;
}

ColumnStatistics::ColumnStatistics(std::span<const OutlierRule> rules) {
  const int32_t extremes_per_side = ComputeExtremesPerSide(std::ssize(rules));
  for (const OutlierRule rule : rules)
    columns_.push_back({.rule = rule, .extremes_per_side = extremes_per_side});
}

int64_t ColumnStatistics::EstimateBytes(int64_t column_count) {
  // Two sides, in a vector whose capacity may be twice its size.
  const int64_t extreme_count = int64_t{4} * ComputeExtremesPerSide(column_count);
  return column_count * static_cast<int64_t>(sizeof(Column) + extreme_count * sizeof(ValueCount));
}

void ColumnStatistics::AddRow(std::span<const double> row) {
  for (size_t i = 0; i < row.size(); ++i) {
    if (!std::isnan(row[i])) columns_[i].Add(row[i]);
  }
}

void ColumnStatistics::Clear() {
  for (Column& column : columns_)
    column = {.rule = column.rule, .extremes_per_side = column.extremes_per_side};
}

// A forward search: starting from the central values, it accepts the nearest remaining value until
// one is too far. Outliers therefore cannot mask each other by inflating the standard deviation.
ColumnSummary ColumnStatistics::Summarize(int64_t column) const {
  const bool is_conservative = columns_[column].rule == OutlierRule::kConservative;
  Moments inliers = columns_[column].interior;
  std::vector<ValueCount> candidates = columns_[column].SplitByRank(inliers);
  if (inliers.count == 0) return {};
  const auto get_deviation = [&](const ValueCount& entry) {
    return std::abs(entry.value - inliers.GetMean());
  };
  std::ranges::sort(candidates, {}, get_deviation);

  // In a column that is mostly constant, such as a contact force, the rare values are the signal.
  double min_spread = 0;
  if (const double magnitude = std::abs(inliers.GetMean());
      !candidates.empty() &&
      inliers.GetStandardDeviation() <= kAbsoluteTolerance + kRelativeTolerance * magnitude) {
    min_spread = is_conservative ? kConstantColumnSpread * std::max(1.0, magnitude)
                                 : get_deviation(candidates[(candidates.size() - 1) / 2]);
  }

  ColumnSummary summary;
  double remaining_count = std::ranges::fold_left(
      candidates | std::views::transform(&ValueCount::count), 0.0, std::plus{});
  for (const ValueCount& candidate : candidates) {
    const double spread = std::max(inliers.GetStandardDeviation(), min_spread);
    const double threshold =
        std::max(kMinOutlierDeviations * spread * (is_conservative ? remaining_count : 1),
                 kMinOutlierGapRatio * inliers.GetMaxDeviation());
    if (summary.outlier_deviations.empty() && get_deviation(candidate) <= threshold) {
      inliers.Add(candidate.value, candidate.count);
      remaining_count -= candidate.count;
    } else {
      summary.outlier_threshold = threshold;
      summary.outlier_deviations.push_back(get_deviation(candidate));
    }
  }
  std::ranges::sort(summary.outlier_deviations);
  summary.outlier_count = remaining_count;
  summary.mean = inliers.GetMean();
  summary.standard_deviation = inliers.GetStandardDeviation();
  summary.max_deviation = inliers.GetMaxDeviation();
  return summary;
}

}  // namespace daggerfleet
