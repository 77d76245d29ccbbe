#include "daggerfleet/server/learner/model/heads/steering_head.h"

#include <array>
#include <numeric>

#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {

bool SteeringHead::IsSteeringBox(const v1::Field& action) {
  const auto is_bounded = [&](int64_t element) {
    const double range = GetUpperBound(action, element) - GetLowerBound(action, element);
    return range > 0 && range < kMaxMagnitude;
  };
  const int64_t element_count = GetElementCount(action);
  return action.kind() == v1::Field::BOX && IsFloating(action.dtype()) && element_count <= 2 &&
         is_bounded(0) && is_bounded(element_count - 1);
}

MetricSpec SteeringHead::GetMetricSpec(int64_t element) const {
  MetricSpec spec = Head::GetMetricSpec(element);
  spec.name = element == kSteering ? "steering" : "speed";
  return spec;
}

TargetSpec SteeringHead::GetTargetSpec(int64_t element) const {
  if (action().kind() != v1::Field::BOX) return {};
  const double low = GetLowerBound(action(), element);
  const double high = GetUpperBound(action(), element);
  const double mean = element == kSteering ? std::midpoint(low, high) : low;
  return {.mean = mean, .scale = high - mean};
}

std::optional<Hyperparameters> SteeringHead::GetDefaultHyperparameters() const {
  return Hyperparameters{.learning_rate = 1e-3,
                         .batch_size = 32,
                         .samples_per_label = 8,
                         .final_samples_per_label = 8,
                         .weight_decay = 0};
}

std::span<const std::string_view> SteeringHead::GetReservedNames() const {
  static constexpr std::array<std::string_view, 4> kNames = {kPreviousActionInput, kCollisionOutput,
                                                             kControlOutput, kProbabilitiesOutput};
  return kNames;
}

std::function<double(double)> SteeringHead::MakeUnitIntervalMap(int64_t element) const {
  return [low = GetLowerBound(action(), element), high = GetUpperBound(action(), element)](
             double value) { return (value - low) / (high - low); };
}

}  // namespace daggerfleet
