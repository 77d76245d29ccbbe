#include "daggerfleet/core/policy/score.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace daggerfleet {

MeanEstimate EstimateMean(std::span<const double> samples) {
  if (samples.empty()) return {};
  const auto count = static_cast<double>(samples.size());
  const double mean = std::ranges::fold_left(samples, 0.0, std::plus{}) / count;
  double sum_of_squares = 0;
  for (const double sample : samples) sum_of_squares += (sample - mean) * (sample - mean);
  return {.mean = mean,
          .standard_error = count < 2 ? 0 : std::sqrt(sum_of_squares / (count - 1) / count)};
}

double ComputeConfidenceMargin(std::span<const double> samples) {
  if (samples.size() < 2) return 0;
  constexpr std::array kQuantiles = {12.706, 4.303, 3.182, 2.776, 2.571,
                                     2.447,  2.365, 2.306, 2.262};
  const size_t degrees_of_freedom = samples.size() - 1;
  const auto n = static_cast<double>(degrees_of_freedom);
  // Beyond the table, the series expansion about the normal quantile is accurate to 0.003.
  const double quantile = degrees_of_freedom <= kQuantiles.size()
                              ? kQuantiles[degrees_of_freedom - 1]
                              : 1.96 + 2.372 / n + 2.822 / (n * n);
  return quantile * EstimateMean(samples).standard_error;
}

Interval ComputeWilsonInterval(int64_t success_count, int64_t trial_count) {
  if (trial_count == 0) return {};
  constexpr double kQuantile = 1.959964;
  const auto successes = static_cast<double>(success_count);
  const auto trials = static_cast<double>(trial_count);
  const double denominator = trials + kQuantile * kQuantile;
  const double center = (successes + kQuantile * kQuantile / 2) / denominator;
  const double margin =
      kQuantile / denominator *
      std::sqrt(successes * (trials - successes) / trials + kQuantile * kQuantile / 4);
  // Rounding must not exclude a measured rate of exactly 0 or 1.
  return {.low = success_count == 0 ? 0 : center - margin,
          .high = success_count == trial_count ? 1 : center + margin};
}

namespace {

void SummarizeOutcomes(std::span<const v1::EpisodeResult> results, v1::Score& score) {
  const int64_t outcome_count = std::ranges::count_if(results, &v1::EpisodeResult::has_success);
  if (outcome_count == 0) return;
  const int64_t success_count = std::ranges::count_if(results, &v1::EpisodeResult::success);
  score.set_success_rate(static_cast<double>(success_count) / static_cast<double>(outcome_count));
  const Interval interval = ComputeWilsonInterval(success_count, outcome_count);
  score.add_success_interval(interval.low);
  score.add_success_interval(interval.high);
}

// Fills in everything but `by_task`. `results` must be sorted by seed, and not empty.
v1::Score SummarizeGroup(std::span<const v1::EpisodeResult> results) {
  v1::Score score;
  const auto count = static_cast<double>(results.size());
  std::vector<double> returns;
  double steps = 0;
  // An episode that does not report a metric counts as 0, with a weight of 1.
  absl::flat_hash_map<std::string, double> extra_weights;
  for (const v1::EpisodeResult& result : results) {
    returns.push_back(result.total_reward());
    steps += static_cast<double>(result.steps());
    score.set_failures(score.failures() + (result.failed() ? 1 : 0));
    for (const auto& [name, value] : result.metrics()) {
      const auto entry = result.metric_weights().find(name);
      const double weight = entry == result.metric_weights().end() ? 1 : entry->second;
      (*score.mutable_metrics())[name] += weight * value;
      extra_weights[name] += weight - 1;
    }
  }
  for (auto& [name, value] : *score.mutable_metrics()) value /= count + extra_weights[name];
  const MeanEstimate estimate = EstimateMean(returns);
  score.set_episodes(static_cast<int32_t>(results.size()));
  score.set_mean_return(estimate.mean);
  score.set_return_error(estimate.standard_error);
  score.set_mean_steps(steps / count);
  score.set_first_seed(results.front().seed());
  SummarizeOutcomes(results, score);
  return score;
}

}  // namespace

v1::Score SummarizeEpisodes(std::vector<v1::EpisodeResult> results) {
  if (results.empty()) return {};
  std::ranges::sort(results, {}, &v1::EpisodeResult::seed);
  v1::Score score = SummarizeGroup(results);
  std::map<std::string, std::vector<v1::EpisodeResult>> results_by_task;
  for (v1::EpisodeResult& result : results) {
    if (result.task().empty()) continue;
    std::vector<v1::EpisodeResult>& task_results = results_by_task[result.task()];
    task_results.push_back(std::move(result));
  }
  for (const auto& [task, task_results] : results_by_task) {
    (*score.mutable_by_task())[task] = SummarizeGroup(task_results);
  }
  return score;
}

}  // namespace daggerfleet
