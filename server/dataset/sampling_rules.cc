#include "daggerfleet/server/dataset/sampling_rules.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/errors.h"

namespace daggerfleet {
namespace {

constexpr int kMaxWeightRules = 256;
constexpr double kMaxRuleWeight = 1e6;
// Bounds the product of several rules, so that sums over labels stay finite and positive.
constexpr double kMaxEpisodeWeight = 1e12;
// Sirius (Liu et al., 2023) gives interventions half of the total weight.
constexpr double kInterventionCorrectionShare = 0.5;

absl::Status ValidateFilterAtKey(std::string_view key, const v1::EpisodeFilter& filter) {
  const absl::Status status = ValidateEpisodeFilter(filter);
  return status.ok() ? status : InvalidArgument("%s.episodes.%s", key, status.message());
}

}  // namespace

absl::Status ValidateSampling(const v1::Config::Sampling& sampling) {
  ABSL_RETURN_IF_ERROR(ValidateFilterAtKey("sampling", sampling.episodes()));
  if (const double share = sampling.correction_share();
      std::isnan(share) || share < 0 || share > 1) {
    return InvalidArgument("sampling.correction_share: expected 0 to 1, got %g", share);
  }
  if (sampling.weights_size() > kMaxWeightRules) {
    return InvalidArgument("sampling.weights: expected at most %d rules, got %d", kMaxWeightRules,
                           sampling.weights_size());
  }
  for (int i = 0; i < sampling.weights_size(); ++i) {
    const v1::Config::Weight& rule = sampling.weights(i);
    const std::string key = absl::StrFormat("sampling.weights[%d]", i);
    ABSL_RETURN_IF_ERROR(ValidateFilterAtKey(key, rule.episodes()));
    if (!rule.has_weight()) {
      return InvalidArgument("%s.weight: expected 0 to %g, got none", key, kMaxRuleWeight);
    }
    if (std::isnan(rule.weight()) || rule.weight() < 0 || rule.weight() > kMaxRuleWeight) {
      return InvalidArgument("%s.weight: expected 0 to %g, got %g", key, kMaxRuleWeight,
                             rule.weight());
    }
  }
  return absl::OkStatus();
}

double GetCorrectionShare(const v1::Config& config) {
  if (config.sampling().has_correction_share()) return config.sampling().correction_share();
  return config.method() == v1::Config::HG ? kInterventionCorrectionShare : 0;
}

SamplingRules::SamplingRules(const v1::Config::Sampling& sampling)
    : is_empty_(IsEmptyFilter(sampling.episodes()) && sampling.weights().empty()),
      included_episodes_(sampling.episodes()) {
  for (const v1::Config::Weight& rule : sampling.weights()) {
    weights_.emplace_back(EpisodeMatcher(rule.episodes()), rule.weight());
  }
}

double SamplingRules::ComputeWeight(const StoredEpisode& episode) const {
  if (!included_episodes_.Matches(episode)) return 0;
  double product = 1;
  for (const auto& [matcher, weight] : weights_) {
    if (!matcher.Matches(episode)) continue;
    if (weight == 0) return 0;
    product = std::clamp(product * weight, 1 / kMaxEpisodeWeight, kMaxEpisodeWeight);
  }
  return product;
}

}  // namespace daggerfleet
