#include "daggerfleet/server/dataset/label_weights.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace daggerfleet {
namespace {

// The other labels keep a positive weight even if `correction_share` is 1.
constexpr double kMaxCorrectionShare = 1 - 1e-9;

// Returns the factor by which corrections must be scaled to reach `share` of the total weight.
double ComputeCorrectionFactor(std::span<const WeightedLabel> labels, double share) {
  double correction_sum = 0;
  double other_sum = 0;
  for (const WeightedLabel& label : labels) {
    (label.is_correction ? correction_sum : other_sum) += label.weight;
  }
  if (correction_sum == 0) return 1;
  share = std::min(share, kMaxCorrectionShare);
  return std::max(1.0, share / (1 - share) * (other_sum / correction_sum));
}

}  // namespace

LabelWeights::LabelWeights(std::span<const WeightedLabel> labels, double correction_share) {
  const double correction_factor = ComputeCorrectionFactor(labels, correction_share);
  const auto get_weight = [&](const WeightedLabel& label) {
    return label.weight * (label.is_correction ? correction_factor : 1);
  };
  if (std::ranges::adjacent_find(labels, std::not_equal_to{}, get_weight) == labels.end()) return;

  weights_.resize(labels.size());
  std::ranges::transform(labels, weights_.begin(), get_weight);
  const double mean =
      std::ranges::fold_left(weights_, 0.0, std::plus{}) / static_cast<double>(labels.size());
  for (double& weight : weights_) weight /= mean;
  cumulative_weights_.resize(labels.size() + 1);
  std::partial_sum(weights_.begin(), weights_.end(), cumulative_weights_.begin() + 1);
}

int64_t LabelWeights::FindLabel(double quantile, int64_t begin, int64_t end) const {
  if (is_uniform()) {
    return std::min(end - 1,
                    begin + static_cast<int64_t>(quantile * static_cast<double>(end - begin)));
  }
  const double target = std::lerp(cumulative_weights_[begin], cumulative_weights_[end], quantile);
  const auto sums = cumulative_weights_.begin();
  return std::upper_bound(sums + begin + 1, sums + end, target) - sums - 1;
}

LabelWeights LabelWeights::SelectShard(int64_t shard, int64_t shard_count) const {
  std::vector<WeightedLabel> labels;
  for (int64_t index = shard; index < std::ssize(weights_); index += shard_count) {
    labels.push_back({.weight = weights_[index]});
  }
  return {labels, /*correction_share=*/0};
}

}  // namespace daggerfleet
