// The running mean and standard deviation of each column of a table, without its outliers.

#ifndef DAGGERFLEET_SERVER_DATASET_COLUMN_STATISTICS_H_
#define DAGGERFLEET_SERVER_DATASET_COLUMN_STATISTICS_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace daggerfleet {

// An outlier is more than 32 standard deviations from the mean of the inliers, and more than twice
// as far as any of them. On each side of a column, at most 5% of the values and at most 64 distinct
// values (fewer in a table of over 16,384 columns) are outliers. A corrupt value and a rare real
// one look alike, so the rule depends on what the caller does with an outlier.
enum class OutlierRule : uint8_t {
  // For values whose range is known, such as pixels and class indices.
  kNone,
  // For a caller that still trains on outliers if they recur.
  kSensitive,
  // For a caller that omits outliers. The 32 standard deviations are multiplied by the number of
  // outliers, because values that recur are more probably real.
  kConservative,
};

// All values are 0 for a column without values.
struct ColumnSummary {
  // Of the inliers.
  double mean = 0;
  double standard_deviation = 0;
  double max_deviation = 0;  // The largest distance from `mean`.

  // Exactly the outliers are further than this from `mean`. Infinite if there are none.
  double outlier_threshold = INFINITY;
  double outlier_count = 0;
  // The distance of each distinct outlier from `mean`, in ascending order.
  std::vector<double> outlier_deviations;
};

// Memory and the cost of a summary do not grow with the number of rows, and the order of the rows
// affects only rounding. A small signal on a large offset keeps its precision. NaN denotes a
// missing value. Thread-compatible.
class ColumnStatistics {
 public:
  // `rules` has one element for each column.
  explicit ColumnStatistics(std::span<const OutlierRule> rules);

  // Returns an upper bound of the memory that a table with `column_count` columns uses.
  static int64_t EstimateBytes(int64_t column_count);

  void AddRow(std::span<const double> row);
  void Clear();

  ColumnSummary Summarize(int64_t column) const;

 private:
  // The sums are relative to the first value.
  struct Moments {
    void Add(double value, double value_count);
    double GetMean() const { return origin + sum / count; }
    double GetStandardDeviation() const;
    double GetMaxDeviation() const { return std::max(GetMean() - min, max - GetMean()); }

    double count = 0;
    double origin = 0;
    double sum = 0;
    double squared_sum = 0;
    double min = INFINITY;
    double max = -INFINITY;
  };
  struct ValueCount {
    double value;
    double count;
  };
  struct Column {
    void Add(double value);
    // Adds the values that are inliers by their rank alone to `inliers`, and returns the others.
    std::vector<ValueCount> SplitByRank(Moments& inliers) const;

    OutlierRule rule;
    int32_t extremes_per_side;
    // The lowest and the highest distinct values, in ascending order. They stay out of the sums,
    // from which a huge value could not be subtracted again without losing the others.
    std::vector<ValueCount> extremes;
    Moments interior;  // All other values.
  };

  std::vector<Column> columns_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_COLUMN_STATISTICS_H_
