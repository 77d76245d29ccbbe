#include "daggerfleet/server/learner/trainers/scatter_statistics.h"

#include <cmath>

#include "daggerfleet/server/learner/trainers/kernels/scatter_kernel.h"

namespace daggerfleet {

void ScatterStatistics::AddBlock(std::span<float> rows, std::span<const float> row_weights) {
  const int64_t width = std::ssize(rows) / std::ssize(row_weights);
  std::vector<double> block_mean(width);
  double block_weight = 0;
  for (const float* row = rows.data(); const double weight : row_weights) {
    block_weight += weight;
    for (int64_t i = 0; i < width; ++i) block_mean[i] += weight * row[i];
    row += width;
  }
  for (double& value : block_mean) value /= block_weight;
  for (float* row = rows.data(); const float weight : row_weights) {
    const double sqrt_weight = std::sqrt(weight);
    for (int64_t i = 0; i < width; ++i)
      row[i] = static_cast<float>((row[i] - block_mean[i]) * sqrt_weight);
    row += width;
  }
  MergeMean(block_weight, block_mean);
  AccumulateScatter(rows, width, scatter_);
}

void ScatterStatistics::Merge(const ScatterStatistics& other) {
  if (other.total_weight_ == 0) return;
  MergeMean(other.total_weight_, other.mean_);
  for (size_t i = 0; i < scatter_.size(); ++i) scatter_[i] += other.scatter_[i];
}

void ScatterStatistics::MergeMean(double other_weight, std::span<const double> other_mean) {
  const size_t width = other_mean.size();
  mean_.resize(width);
  scatter_.resize(width * width);
  std::vector<double> difference(width);
  for (size_t i = 0; i < width; ++i) difference[i] = other_mean[i] - mean_[i];
  const double other_fraction = other_weight / (total_weight_ + other_weight);
  for (size_t i = 0; i < width; ++i) {
    mean_[i] += other_fraction * difference[i];
    const double factor = total_weight_ * other_fraction * difference[i];
    double* __restrict row = &scatter_[i * width];
    for (size_t j = 0; total_weight_ > 0 && j <= i; ++j) row[j] += factor * difference[j];
  }
  total_weight_ += other_weight;
}

}  // namespace daggerfleet
