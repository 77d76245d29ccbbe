// How often training samples each label.

#ifndef DAGGERFLEET_SERVER_DATASET_LABEL_WEIGHTS_H_
#define DAGGERFLEET_SERVER_DATASET_LABEL_WEIGHTS_H_

#include <cstdint>
#include <span>
#include <vector>

namespace daggerfleet {

struct WeightedLabel {
  double weight = 1;  // Of its episode, from the rules of `Config.sampling`. Positive.
  // An expert gave it after taking control from a policy.
  bool is_correction = false;
};

// An immutable distribution over label indices. The default value treats any number of labels
// equally.
class LabelWeights {
 public:
  LabelWeights() = default;
  // If the corrections have less than `correction_share` of the total weight, scales them up to
  // that share, as Sirius does (Liu et al., 2023).
  LabelWeights(std::span<const WeightedLabel> labels, double correction_share);

  // Whether all labels have the same weight.
  bool is_uniform() const { return weights_.empty(); }
  // Returns the label's sampling frequency, including the share of corrections. It is positive,
  // and its mean over all labels is 1.
  double GetWeight(int64_t label_index) const { return is_uniform() ? 1 : weights_[label_index]; }
  // Returns the label in [begin, end) at the fraction `quantile`, in [0, 1), of that range's total
  // weight. A uniformly distributed `quantile` thus samples by weight. Requires begin < end.
  int64_t FindLabel(double quantile, int64_t begin, int64_t end) const;
  // Returns the distribution of the labels whose index modulo `shard_count` is `shard`.
  LabelWeights SelectShard(int64_t shard, int64_t shard_count) const;

 private:
  std::vector<double> weights_;
  std::vector<double> cumulative_weights_;  // Element i is the sum of the first i weights.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_LABEL_WEIGHTS_H_
