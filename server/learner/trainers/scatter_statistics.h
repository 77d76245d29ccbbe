// The weighted mean and scatter matrix of a set of rows, which determine a least-squares fit.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_SCATTER_STATISTICS_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_SCATTER_STATISTICS_H_

#include <cstdint>
#include <span>
#include <vector>

namespace daggerfleet {

// All rows must have the same width. Thread-compatible.
class ScatterStatistics {
 public:
  // Adds a block of at least one row. `rows` is [row_weights.size(), width], and is overwritten.
  // Products are summed in float32 about the block's own mean, and blocks are summed in float64.
  void AddBlock(std::span<float> rows, std::span<const float> row_weights);
  // Adds all rows of `other`.
  void Merge(const ScatterStatistics& other);

  double total_weight() const { return total_weight_; }
  // The accessors below require total_weight() > 0.
  double mean(int64_t column) const { return mean_[column]; }
  // The weighted sum of (x[i] - mean(i)) * (x[j] - mean(j)) over the rows x. Requires j <= i.
  double scatter(int64_t i, int64_t j) const { return scatter_[i * mean_.size() + j]; }

 private:
  // Merges another set's weight and mean, and adds the scatter between the two means. The caller
  // adds the scatter within the other set.
  void MergeMean(double other_weight, std::span<const double> other_mean);

  double total_weight_ = 0;
  std::vector<double> mean_;
  std::vector<double> scatter_;  // [width, width]. Only the lower triangle is set.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_SCATTER_STATISTICS_H_
