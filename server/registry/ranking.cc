#include "daggerfleet/server/registry/ranking.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "daggerfleet/core/policy/score.h"

namespace daggerfleet {
namespace {

// The test of the target can reject after kScreeningEpisodes, and confirm after kMinTargetEpisodes.
constexpr int kScreeningEpisodes = 10;
constexpr int kMinTargetEpisodes = 30;
constexpr int kMaxTargetEpisodes = 120;

constexpr double kSignificanceLevel = 0.05;
// The test of success distinguishes rates this far below and above the target.
constexpr double kSuccessTolerance = 0.05;
// It gives up at this log-likelihood ratio, which a rate above the target reaches in 1 test of 10.
constexpr double kRejectionLogRatio = -2;
constexpr int kMaxSuccessEpisodes = 500;
// The approximate length of a test of a version that is just below the target.
constexpr double kEpisodesPerSuccessTest = 40;
// With fewer episodes, equal numbers of successes do not show that the success rates are similar.
constexpr int64_t kMinEpisodesForEqualSuccess = 20;

// Returns the two-sided p-value of the exact sign test (McNemar, 1947).
double ComputeSignTestPValue(int win_count, int loss_count) {
  const int count = win_count + loss_count;
  double log_probability = -count * std::numbers::ln2;
  double tail = 0;
  for (int k = 0; k <= std::min(win_count, loss_count); ++k) {
    tail += std::exp(log_probability);
    log_probability += std::log(static_cast<double>(count - k) / (k + 1));
  }
  return 2 * tail;
}

// Repeats TestTargetReturn() at its own episode counts, while `returns` has that many.
TargetDecision ReplayTargetReturnTest(std::span<const double> returns, double target_return) {
  for (size_t count = 0;;) {
    const TargetDecision decision = TestTargetReturn(returns.first(count), target_return);
    if (decision.missing_episode_count == 0) return decision;
    count += decision.missing_episode_count;
    if (count > returns.size()) {
      return {.missing_episode_count = static_cast<int>(count - returns.size())};
    }
  }
}

// Returns the mean without the highest return, and the mean of all returns, which breaks ties.
std::pair<double, double> ComputeRankingKey(std::span<const double> returns) {
  std::vector<double> sorted(returns.begin(), returns.end());
  std::ranges::sort(sorted);
  return {EstimateMean(std::span(sorted).first(sorted.size() - 1)).mean, EstimateMean(sorted).mean};
}

}  // namespace

Ranking CompareReturns(std::span<const double> candidate_returns,
                       std::span<const double> incumbent_returns) {
  CHECK(!candidate_returns.empty() && candidate_returns.size() == incumbent_returns.size());
  std::vector<double> differences(candidate_returns.size());
  std::ranges::transform(candidate_returns, incumbent_returns, differences.begin(), std::minus{});
  const double mean_difference = EstimateMean(differences).mean;
  if (std::abs(mean_difference) > ComputeConfidenceMargin(differences)) {
    return {.candidate_wins = mean_difference > 0, .is_significant = true};
  }
  return {.candidate_wins =
              ComputeRankingKey(candidate_returns) >= ComputeRankingKey(incumbent_returns)};
}

Ranking CompareEpisodes(std::span<const v1::EpisodeResult> candidate,
                        std::span<const v1::EpisodeResult> incumbent) {
  CHECK(candidate.size() == incumbent.size());
  const auto has_same_task = [&](size_t i) { return candidate[i].task() == incumbent[i].task(); };
  const bool has_pairs =
      std::ranges::any_of(std::views::iota(0UZ, candidate.size()), has_same_task);
  std::vector<double> candidate_returns;
  std::vector<double> incumbent_returns;
  int win_count = 0;
  int loss_count = 0;
  bool has_success = false;
  for (size_t i = 0; i < candidate.size(); ++i) {
    if (has_pairs && !has_same_task(i)) continue;
    candidate_returns.push_back(candidate[i].total_reward());
    incumbent_returns.push_back(incumbent[i].total_reward());
    has_success = has_success || candidate[i].success();
    if (candidate[i].success() != incumbent[i].success()) {
      ++(candidate[i].success() ? win_count : loss_count);
    }
  }
  if (win_count != loss_count) {
    return {.candidate_wins = win_count > loss_count,
            .is_significant = ComputeSignTestPValue(win_count, loss_count) < kSignificanceLevel,
            .is_decided_by_success = true};
  }
  Ranking ranking = CompareReturns(candidate_returns, incumbent_returns);
  if (has_success && std::ssize(candidate_returns) < kMinEpisodesForEqualSuccess) {
    ranking.is_significant = false;
  }
  return ranking;
}

bool MayReachTargetReturn(std::span<const double> returns, double target_return) {
  const MeanEstimate estimate = EstimateMean(returns);
  return estimate.mean + estimate.standard_error >= target_return;
}

TargetDecision TestTargetReturn(std::span<const double> returns, double target_return) {
  const auto count = static_cast<int>(returns.size());
  if (count < kScreeningEpisodes) return {.missing_episode_count = kScreeningEpisodes - count};
  if (!MayReachTargetReturn(returns, target_return)) return {};
  if (count < kMinTargetEpisodes) return {.missing_episode_count = kMinTargetEpisodes - count};

  const MeanEstimate estimate = EstimateMean(returns);
  const double excess = estimate.mean - target_return;
  if (count >= kMaxTargetEpisodes) return {.is_confirmed = excess >= estimate.standard_error};
  if (excess >= ComputeConfidenceMargin(returns)) return {.is_confirmed = true};
  return {.missing_episode_count = excess < 0 ? 0 : count};
}

TargetDecision TestTargetSuccess(int success_count, int episode_count, double target_success,
                                 int64_t earlier_episode_count) {
  // Wald's (1945) sequential probability ratio test.
  const double low_rate = std::max(target_success - kSuccessTolerance, target_success / 2);
  const double high_rate = std::min(target_success + kSuccessTolerance, (1 + target_success) / 2);
  const double success_evidence = std::log(high_rate / low_rate);
  const int failure_count = episode_count - success_count;
  const double log_ratio =
      success_count * success_evidence +
      (failure_count == 0 ? 0 : failure_count * std::log((1 - high_rate) / (1 - low_rate)));
  // The levels of tests 0, 1, 2, ... sum to kSignificanceLevel.
  const double test_index = static_cast<double>(earlier_episode_count) / kEpisodesPerSuccessTest;
  const double threshold =
      -std::log(kSignificanceLevel * 4 / ((test_index + 4) * (test_index + 5)));

  // The margin allows for the rounding of the product.
  const bool has_target_rate = success_count >= target_success * episode_count - 1e-9;
  if (log_ratio >= threshold && has_target_rate && episode_count >= kMinTargetEpisodes) {
    return {.is_confirmed = true, .is_about_success = true};
  }
  if (log_ratio <= kRejectionLogRatio || episode_count >= kMaxSuccessEpisodes) return {};
  // No more episodes than could confirm the target, nor more than so far, to reject early.
  const double required_count = std::ceil((threshold - log_ratio) / success_evidence);
  return {.missing_episode_count =
              std::max(static_cast<int>(std::min<double>(required_count, episode_count)),
                       kScreeningEpisodes)};
}

bool MayReachTargets(const v1::Config& config, std::span<const v1::EpisodeResult> candidate,
                     std::span<const v1::EpisodeResult> incumbent) {
  const auto get_values = [&](auto projection) {
    return std::vector<double>(std::from_range, candidate | std::views::transform(projection));
  };
  if (config.has_target_return() &&
      MayReachTargetReturn(get_values(&v1::EpisodeResult::total_reward), config.target_return())) {
    return true;
  }
  if (!config.has_target_success()) return false;
  // All versions share the selection seeds, some of which may be too hard even for a good policy.
  // A version that has matched the incumbent on them is therefore tested too.
  const int64_t success_count = std::ranges::count_if(candidate, &v1::EpisodeResult::success);
  const int64_t incumbent_success_count = std::ranges::count_if(
      incumbent | std::views::take(candidate.size()), &v1::EpisodeResult::success);
  return success_count >= std::max<int64_t>(incumbent_success_count, 1) ||
         MayReachTargetReturn(get_values(&v1::EpisodeResult::success), config.target_success());
}

TargetDecision TestTargets(const v1::Config& config, const store::Comparison& comparison,
                           int64_t earlier_episode_count) {
  const TargetDecision by_success =
      config.has_target_success()
          ? TestTargetSuccess(comparison.confirmation_successes(),
                              comparison.confirmation_returns_size(), config.target_success(),
                              earlier_episode_count)
          : TargetDecision();
  const TargetDecision by_return =
      config.has_target_return()
          ? ReplayTargetReturnTest(comparison.confirmation_returns(), config.target_return())
          : TargetDecision();
  if (by_success.is_confirmed) return by_success;
  return by_return.is_confirmed || by_success.missing_episode_count == 0 ? by_return : by_success;
}

}  // namespace daggerfleet
