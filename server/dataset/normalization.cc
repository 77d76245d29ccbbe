#include "daggerfleet/server/dataset/normalization.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numbers>
#include <numeric>

#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {
namespace {

// The normalized bounds are moved inwards by this much, so that a label at a bound still compares
// as being at the bound after rounding.
constexpr double kBoundTolerance = 1e-4;

// An input's limit is at least this multiple of the largest deviation in the dataset.
constexpr double kLimitMargin = 2;
// The gain of a sparse input is reduced, so that none of its normalized inliers exceeds this.
constexpr double kMaxNormalizedInlier = 32;
// The limit of a constant input is kConstantLimit + kRelativeConstantLimit * |mean|.
constexpr double kConstantLimit = 1e-3;
constexpr double kRelativeConstantLimit = 1e-5;
// An input has a tail if it has at least this many outliers. The tail ends at the last
// outlier that is within kMaxTailRatio of their median.
constexpr double kMinTailOutliers = 8;
constexpr double kMaxTailRatio = 32;
// An initial scaling is kept until the new rows would increase its scale by more than this factor.
constexpr double kMaxInitialScaleGrowth = 1.5;

struct Distribution {
  double mean;
  double standard_deviation;
};

// Returns `initial`, or the equal mixture of both distributions if that is much wider.
Distribution WidenDistribution(const Distribution& initial, const Distribution& fitted) {
  const double deviation =
      std::hypot(initial.standard_deviation / std::numbers::sqrt2,
                 fitted.standard_deviation / std::numbers::sqrt2, (initial.mean - fitted.mean) / 2);
  if (deviation <= kMaxInitialScaleGrowth * initial.standard_deviation) return initial;
  return {.mean = std::midpoint(initial.mean, fitted.mean), .standard_deviation = deviation};
}

// normalized = clamp(value - mean, -limit, limit) * gain.
struct InputScaling {
  double mean;
  double gain;
  double limit;
};

bool UsesFloat64(const v1::Field& field, const InputSpec& input) {
  return !input.resizer && NeedsFloat64(field);
}

InputScaling FitInputScaling(const v1::Field& field, const InputSpec& input,
                             const ColumnSummary& summary) {
  if (IsOneHot(field))
    return {.mean = 0, .gain = 1, .limit = summary.mean > 0 ? kInputLimit : kConstantLimit};
  const bool uses_float64 = UsesFloat64(field, input);
  // The policy graph subtracts the mean in the field's precision, so training must round it too.
  const double mean = uses_float64 ? summary.mean : static_cast<float>(summary.mean);
  const double deviation = summary.standard_deviation;
  const double max_deviation = input.resizer ? 0 : summary.max_deviation;
  const double min_limit = kLimitMargin * max_deviation;
  // A standard deviation within these tolerances is rounding error.
  const double absolute_tolerance = input.resizer && !input.resizer->is_depth() ? 1e-2 : 1e-12;
  const double relative_tolerance = uses_float64 ? 1e-14 : 1e-7;
  if (deviation <= absolute_tolerance + std::abs(mean) * relative_tolerance) {
    return {.mean = mean,
            .gain = 0,
            .limit = std::max(min_limit, kConstantLimit + kRelativeConstantLimit * std::abs(mean))};
  }
  return {.mean = mean,
          .gain = 1 / std::max(deviation, max_deviation / kMaxNormalizedInlier),
          .limit = std::max(min_limit, kInputLimit * deviation)};
}

// Returns the scaling of an input that had `initial`, and for which the rows alone give `fitted`.
InputScaling MergeInputScaling(const v1::Field& field, const InputSpec& input,
                               const ColumnSummary& summary, const InputScaling& initial,
                               const InputScaling& fitted) {
  const bool is_same_constant =
      initial.gain == 0 && fitted.gain == 0 && std::abs(fitted.mean - initial.mean) <= fitted.limit;
  if (IsOneHot(field) || is_same_constant)
    return {
        .mean = initial.mean, .gain = initial.gain, .limit = std::max(initial.limit, fitted.limit)};
  const auto to_distribution = [](const InputScaling& scaling) {
    return Distribution{scaling.mean, scaling.gain == 0 ? 0 : 1 / scaling.gain};
  };
  const auto [mean, deviation] =
      WidenDistribution(to_distribution(initial), to_distribution(fitted));
  const double max_deviation =
      input.resizer ? 0 : summary.max_deviation + std::abs(summary.mean - mean);
  return {
      .mean = UsesFloat64(field, input) ? mean : static_cast<float>(mean),
      .gain = 1 / deviation,
      .limit = std::max({initial.limit, kInputLimit * deviation, kLimitMargin * max_deviation})};
}

// `deviations` is ColumnSummary::outlier_deviations.
InputTail FitInputTail(int64_t column, const std::vector<double>& deviations) {
  const double median = deviations[(deviations.size() - 1) / 2];
  const double largest = *std::prev(std::ranges::upper_bound(deviations, kMaxTailRatio * median));
  return {.column = column,
          .limit = static_cast<float>(kLimitMargin * largest),
          .gain = static_cast<float>(kInputLimit / largest)};
}

void AddInputNormalization(const v1::Spaces& spaces, const EncodingSpec& encoding,
                           const StoredColumns& inputs, const InitialNormalization* initial,
                           Normalization& result) {
  if (initial != nullptr) result.input_tails = initial->input_tails;
  for (const InputSpec& input : encoding.inputs) {
    if (input.role != InputSpec::kNormalized) continue;
    for (int64_t column = input.offset; column < input.offset + input.width; ++column) {
      const ColumnSummary summary = inputs.statistics.Summarize(column);
      const v1::Field& field = spaces.observation(input.field_index);
      InputScaling scaling = FitInputScaling(field, input, summary);
      if (initial != nullptr) {
        const auto index = static_cast<int>(column);
        scaling = MergeInputScaling(field, input, summary,
                                    {.mean = initial->scaling.input_mean(index),
                                     .gain = initial->scaling.input_gain(index),
                                     .limit = initial->input_limit[index]},
                                    scaling);
      }
      const auto [mean, gain, limit] = scaling;
      result.scaling.add_input_mean(mean);
      result.scaling.add_input_gain(static_cast<float>(gain));
      result.input_center.push_back(static_cast<float>(mean - inputs.origins[column]));
      result.input_gain.push_back(static_cast<float>(gain));
      result.input_limit.push_back(static_cast<float>(limit));
      const bool has_initial_tail =
          initial != nullptr &&
          std::ranges::contains(initial->input_tails, column, &InputTail::column);
      if (summary.outlier_count == 0 || has_initial_tail) continue;
      double max_deviation = std::max(summary.outlier_threshold, limit);
      if (encoding.clips_inputs && summary.outlier_count >= kMinTailOutliers) {
        if (summary.outlier_deviations.front() <= limit) continue;
        result.input_tails.push_back(FitInputTail(column, summary.outlier_deviations));
        max_deviation = result.input_tails.back().limit;
      }
      result.corrupt_inputs.push_back(
          {.column = column, .max_deviation = static_cast<float>(max_deviation)});
    }
  }
}

// Returns the middle of the range of an action element's targets, or 0 if it is unbounded.
double GetMirrorCenter(const v1::Field& action, int64_t element) {
  const double low = GetLowerBound(action, element);
  const double high = GetUpperBound(action, element);
  if (action.kind() != v1::Field::BOX) return (high - low) / 2;  // Class indices start at 0.
  return high - low < kMaxMagnitude ? (low + high) / 2 : 0;
}

void AddTargetNormalization(const v1::Field& action, const EncodingSpec& encoding,
                            const StoredColumns& targets, const InitialNormalization* initial,
                            Normalization& result) {
  for (int i = 0; i < encoding.target_width(); ++i) {
    const TargetSpec& target = encoding.targets[i];
    const ColumnSummary summary = targets.statistics.Summarize(i);
    Distribution distribution{target.mean, target.scale};
    double outlier_threshold = summary.outlier_threshold;
    if (target.standardize) {
      // The lower limits keep the scale of a constant label positive and above its rounding error.
      distribution = {summary.mean,
                      std::max({summary.standard_deviation, 1e-9, 1e-7 * std::abs(summary.mean)})};
    }
    if (target.standardize && initial != nullptr) {
      distribution = WidenDistribution(
          {initial->scaling.action_mean(i), initial->scaling.action_scale(i)}, distribution);
      outlier_threshold = std::max(outlier_threshold + std::abs(summary.mean - distribution.mean),
                                   kInputLimit * distribution.standard_deviation);
    }
    const auto [mean, scale] = distribution;
    const auto normalize = [&](double value) { return (value - mean) / scale; };
    result.scaling.add_action_mean(mean);
    result.scaling.add_action_scale(scale);
    result.target_center.push_back(static_cast<float>(mean - targets.origins[i]));
    result.target_gain.push_back(static_cast<float>(1 / scale));
    result.target_outlier_threshold.push_back(static_cast<float>(outlier_threshold));
    result.target_mirror_center.push_back(
        static_cast<float>(normalize(GetMirrorCenter(action, i))));
    result.target_bounds.low.push_back(
        static_cast<float>(normalize(GetLowerBound(action, i)) + kBoundTolerance));
    result.target_bounds.high.push_back(
        static_cast<float>(normalize(GetUpperBound(action, i)) - kBoundTolerance));
  }
}

StoredColumns MakeStoredColumns(const std::vector<OutlierRule>& rules) {
  return {.statistics = ColumnStatistics(rules), .origins = std::vector<double>(rules.size())};
}

}  // namespace

StoredColumns MakeInputColumns(const v1::Spaces& spaces, const EncodingSpec& encoding) {
  const OutlierRule rule =
      encoding.clips_inputs ? OutlierRule::kSensitive : OutlierRule::kConservative;
  std::vector<OutlierRule> rules;
  for (const InputSpec& input : encoding.inputs) {
    if (input.role != InputSpec::kNormalized) continue;
    const bool has_known_range =
        input.resizer || spaces.observation(input.field_index).kind() != v1::Field::BOX;
    rules.resize(input.offset + input.width, has_known_range ? OutlierRule::kNone : rule);
  }
  return MakeStoredColumns(rules);
}

StoredColumns MakeTargetColumns(const EncodingSpec& encoding) {
  std::vector<OutlierRule> rules;
  rules.reserve(encoding.targets.size());
  for (const TargetSpec& target : encoding.targets)
    rules.push_back(target.standardize ? OutlierRule::kConservative : OutlierRule::kNone);
  return MakeStoredColumns(rules);
}

Normalization FitNormalization(const v1::Spaces& spaces, const EncodingSpec& encoding,
                               const StoredColumns& inputs, const StoredColumns& targets,
                               std::span<const DepthStatistics> depth_images,
                               const InitialNormalization* initial) {
  Normalization result;
  AddInputNormalization(spaces, encoding, inputs, initial, result);
  AddTargetNormalization(spaces.action(), encoding, targets, initial, result);
  if (initial != nullptr) {
    result.depth_images = initial->depth_images;
  } else {
    for (const DepthStatistics& image : depth_images)
      result.depth_images.push_back(image.FitScaling());
  }
  return result;
}

}  // namespace daggerfleet
