#include "daggerfleet/server/learner/trainers/ridge.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "daggerfleet/server/learner/model/torch_runtime.h"
#include "daggerfleet/server/learner/trainers/rehearsal.h"

namespace daggerfleet {
namespace {

// Blocks start at multiples of this, so that rounding does not depend on when the fits happened.
constexpr int64_t kBlockRowCount = 1024;
// A smaller penalty would be lost in the float32 rounding within a block.
constexpr double kMinPenalty = 1e-7;
constexpr double kMaxPenalty = 1e3;

struct RowBlock {
  void AddRow(std::span<const float> row, float weight) {
    rows.append_range(row);
    weights.push_back(weight);
  }

  std::vector<float> rows;
  std::vector<float> weights;
};

std::vector<int64_t> ListLabels(int64_t begin, int64_t end) {
  return {std::from_range, std::views::iota(begin, end)};
}

}  // namespace

void RidgeTrainer::RowStatistics::ExtendRange(std::span<const float> row) {
  lowest.resize(row.size(), INFINITY);
  highest.resize(row.size(), -INFINITY);
  for (size_t i = 0; i < row.size(); ++i) {
    // In this argument order, the NaN of a masked target is ignored.
    lowest[i] = std::min(lowest[i], row[i]);
    highest[i] = std::max(highest[i], row[i]);
  }
}

StepFunction RidgeTrainer::CreateStepFunction(const TrainingPlan& plan) {
  return [this, plan](int64_t member, int64_t /*step*/) { FitMember(member, plan.rehearsal); };
}

void RidgeTrainer::FitMember(int64_t member, const Rehearsal* rehearsal) {
  auto& [had_label_weights, accumulated_count, accumulated] = members_[member];
  // The weights of accumulated rows change with every new label.
  const bool has_label_weights = !sampler().weights().is_uniform();
  if (had_label_weights || has_label_weights) members_[member] = {};
  // Later rows can reveal that an accumulated row has an outlier, which cannot be subtracted.
  if (!accumulated.lowest.empty() &&
      (sampler().HasOutlier(accumulated.lowest) || sampler().HasOutlier(accumulated.highest))) {
    members_[member] = {};
  }
  had_label_weights = has_label_weights;
  const int64_t label_count = sampler().label_count();
  for (; accumulated_count + kBlockRowCount <= label_count; accumulated_count += kBlockRowCount)
    AccumulateLabels(member, ListLabels(accumulated_count, accumulated_count + kBlockRowCount),
                     accumulated);
  // The incomplete last block and the omitted labels go into a copy, and are read again by the next
  // fit.
  RowStatistics statistics = accumulated;
  AccumulateLabels(member, ListLabels(accumulated_count, label_count), statistics);
  AccumulateLabels(member, accumulated.omitted_labels, statistics);

  float* const parameters = network().GetMemberState(member).average;
  std::fill_n(parameters, model().parameter_count(), 0.F);
  Prior prior;
  if (rehearsal != nullptr) {
    prior = {.share = rehearsal->weight() / (1.0 + rehearsal->weight()),
             .parameters = rehearsal->GetInitialParameters(member)};
    std::ranges::copy(prior.parameters, parameters);
  }
  if (statistics.complete.total_weight() > 0)
    SolveTargets(statistics.complete, 0, model().encoding.target_width(), prior, parameters);
  for (auto& [target, target_statistics] : statistics.partial) {
    target_statistics.Merge(statistics.complete);
    SolveTargets(target_statistics, target, target + 1, prior, parameters);
  }
}

void RidgeTrainer::AccumulateLabels(int64_t member, std::span<const int64_t> labels,
                                    RowStatistics& statistics) const {
  const int64_t input_width = model().encoding.vector_width;
  const int64_t target_count = model().encoding.target_width();
  std::vector<float> row(input_width + target_count);
  RowBlock complete;
  complete.rows.reserve(labels.size() * row.size());
  std::map<int64_t, RowBlock> partial;
  std::vector<int64_t> unmasked_targets;
  for (const int64_t label : labels) {
    const auto weight = static_cast<float>(sampler().GetBootstrapWeight(member, label) *
                                           sampler().weights().GetWeight(label));
    if (weight == 0) continue;
    sampler().ReadUnnormalizedRow(label, row);
    if (sampler().HasOutlier(row)) {
      statistics.omitted_labels.push_back(label);
      continue;
    }
    statistics.ExtendRange(row);
    unmasked_targets.clear();
    for (int64_t target = 0; target < target_count; ++target) {
      if (float& value = row[input_width + target]; std::isnan(value)) {
        value = 0;
      } else {
        unmasked_targets.push_back(target);
      }
    }
    if (std::ssize(unmasked_targets) == target_count) {
      complete.AddRow(row, weight);
    } else {
      for (const int64_t target : unmasked_targets) partial[target].AddRow(row, weight);
    }
  }
  if (!complete.weights.empty()) statistics.complete.AddBlock(complete.rows, complete.weights);
  for (auto& [target, block] : partial)
    statistics.partial[target].AddBlock(block.rows, block.weights);
}

void RidgeTrainer::SolveTargets(const ScatterStatistics& statistics, int64_t first_target,
                                int64_t end_target, const Prior& prior, float* parameters) const {
  const int64_t input_width = model().encoding.vector_width;
  const int64_t target_count = model().encoding.target_width();
  const int64_t solved_count = end_target - first_target;

  // The statistics are unnormalized. Binary inputs have a gain of 1 and a center of 0.
  const Normalization& normalization = sampler().normalization();
  std::vector<double> gain(std::from_range, normalization.input_gain);
  std::vector<double> center(std::from_range, normalization.input_center);
  gain.resize(input_width, 1);
  center.resize(input_width, 0);
  gain.append_range(normalization.target_gain);
  center.append_range(normalization.target_center);
  const auto get_label_mean = [&](int64_t i) { return (statistics.mean(i) - center[i]) * gain[i]; };
  // Row `input_width` of the parameters holds the biases. Column i is an input or a target.
  const auto get_prior_parameter = [&](int64_t row, int64_t i) -> double {
    return i < input_width ? static_cast<double>(i == row)
                           : prior.parameters[row * target_count + i - input_width];
  };
  const auto get_mean = [&](int64_t i) {
    return prior.share == 0
               ? get_label_mean(i)
               : std::lerp(get_label_mean(i), get_prior_parameter(input_width, i), prior.share);
  };
  // Of the mixture of the labels and the rehearsed rows. Column j must be an input.
  const auto get_covariance = [&](int64_t i, int64_t j) {
    const double covariance =
        statistics.scatter(i, j) * gain[j] * (gain[i] / statistics.total_weight());
    if (prior.share == 0) return covariance;
    const double mean_product =
        (get_label_mean(i) - get_prior_parameter(input_width, i)) * get_label_mean(j);
    return std::lerp(covariance, get_prior_parameter(j, i), prior.share) +
           prior.share * (1 - prior.share) * mean_product;
  };

  // The normal equations: (cov(x, x) + penalty * I) weights = cov(x, y).
  std::vector<double> matrix(input_width * input_width);
  std::vector<double> weights(input_width * solved_count);
  for (int64_t i = 0; i < input_width; ++i) {
    for (int64_t j = 0; j <= i; ++j) matrix[i * input_width + j] = get_covariance(i, j);
    for (int64_t k = 0; k < solved_count; ++k)
      weights[i * solved_count + k] = get_covariance(input_width + first_target + k, i);
  }
  // With fewer rows than inputs, rounding can make the matrix indefinite despite a small penalty.
  bool is_solved = false;
  double penalty = std::max(settings().weight_decay() / 2, kMinPenalty);
  while (!is_solved && penalty < kMaxPenalty) {
    for (int64_t i = 0; i < input_width; ++i)
      matrix[i * input_width + i] = get_covariance(i, i) + penalty;
    is_solved = SolvePositiveDefinite(input_width, matrix, weights);
    penalty *= 10;
  }

  for (int64_t target = first_target; target < end_target; ++target) {
    double bias = is_solved ? get_mean(input_width + target) : NAN;
    for (int64_t i = 0; i < input_width; ++i) {
      const double weight = weights[i * solved_count + target - first_target];
      parameters[i * target_count + target] = static_cast<float>(weight);
      bias -= weight * get_mean(i);
    }
    parameters[input_width * target_count + target] = static_cast<float>(bias);
  }
}

}  // namespace daggerfleet
