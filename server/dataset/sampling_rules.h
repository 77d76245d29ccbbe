// The meaning of `Config.sampling`: which episodes training uses, and with which weight.

#ifndef DAGGERFLEET_SERVER_DATASET_SAMPLING_RULES_H_
#define DAGGERFLEET_SERVER_DATASET_SAMPLING_RULES_H_

#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "daggerfleet/server/dataset/episode_filter.h"

namespace daggerfleet {

// InvalidArgument: the message starts with the key, such as "sampling.weights[0].weight".
absl::Status ValidateSampling(const v1::Config::Sampling& sampling);

// Returns `sampling.correction_share`, or the default of the config's method.
double GetCorrectionShare(const v1::Config& config);

// Immutable.
class SamplingRules {
 public:
  // `sampling` must be valid.
  explicit SamplingRules(const v1::Config::Sampling& sampling);

  // Whether there is neither a filter nor a weight, so that every episode has the weight 1.
  bool is_empty() const { return is_empty_; }
  // Returns the product of the matching rules' weights, or 0 if training excludes the episode.
  double ComputeWeight(const StoredEpisode& episode) const;

 private:
  bool is_empty_;
  EpisodeMatcher included_episodes_;
  std::vector<std::pair<EpisodeMatcher, double>> weights_;
};

inline double ComputeEpisodeWeight(const v1::Config::Sampling& sampling,
                                   const StoredEpisode& episode) {
  return SamplingRules(sampling).ComputeWeight(episode);
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_SAMPLING_RULES_H_
