#include "daggerfleet/server/learner/rescaling.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace daggerfleet {
namespace {

template <typename Scales>
double ComputeRmsRatio(const Scales& initial, const Scales& current) {
  double squared_ratio_sum = 0;
  for (const auto [before, after] : std::views::zip(initial, current)) {
    const double smaller = std::min(before, after);
    const double ratio = smaller == 0 ? 1 : std::max(before, after) / smaller;
    squared_ratio_sum += ratio * ratio;
  }
  return current.empty() ? 1 : std::sqrt(squared_ratio_sum / current.size());
}

}  // namespace

AffineMap MakeInputMap(const store::Scaling& previous, const store::Scaling& current,
                       double max_growth) {
  AffineMap map;
  for (int i = 0; i < current.input_gain_size(); ++i) {
    const double previous_gain =
        std::min<double>(previous.input_gain(i), max_growth * current.input_gain(i));
    const double shift = (current.input_mean(i) - previous.input_mean(i)) * previous_gain;
    map.gain.push_back(
        previous_gain == 0 ? 0 : static_cast<float>(previous_gain / current.input_gain(i)));
    map.shift.push_back(static_cast<float>(shift));
  }
  return map;
}

AffineMap MakeOutputMap(const store::Scaling& previous, const store::Scaling& current,
                        double max_growth) {
  AffineMap map;
  for (int i = 0; i < current.action_scale_size(); ++i) {
    const double scale = current.action_scale(i);
    const double shift = (previous.action_mean(i) - current.action_mean(i)) / scale;
    map.gain.push_back(static_cast<float>(std::min(previous.action_scale(i) / scale, max_growth)));
    map.shift.push_back(static_cast<float>(std::clamp<double>(shift, -kInputLimit, kInputLimit)));
  }
  return map;
}

double ComputeScalingDrift(const store::Scaling& initial, const store::Scaling& current) {
  return std::max(ComputeRmsRatio(initial.input_gain(), current.input_gain()),
                  ComputeRmsRatio(initial.action_scale(), current.action_scale()));
}

void FillConstantInputGains(const store::Scaling& current, store::Scaling& initial) {
  for (int i = 0; i < initial.input_gain_size(); ++i) {
    if (initial.input_gain(i) == 0) initial.set_input_gain(i, current.input_gain(i));
  }
}

}  // namespace daggerfleet
