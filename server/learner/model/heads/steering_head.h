// The base class of the heads that drive a vehicle.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_STEERING_HEAD_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_STEERING_HEAD_H_

#include "daggerfleet/server/learner/model/heads/head.h"

namespace daggerfleet {

// For an action that consists of the steering and, optionally, the speed. For a Box action, the
// targets are the steering scaled to [-1, 1] and the speed scaled to [0, 1].
class SteeringHead : public Head {
 public:
  MetricSpec GetMetricSpec(int64_t element) const override;
  TargetSpec GetTargetSpec(int64_t element) const override;
  std::optional<Hyperparameters> GetDefaultHyperparameters() const override;
  std::span<const std::string_view> GetReservedNames() const override;

 protected:
  // The indices of the action's elements.
  static constexpr int64_t kSteering = 0;
  static constexpr int64_t kSpeed = 1;

  static constexpr char kCollisionOutput[] = "collision";
  static constexpr char kControlOutput[] = "control";
  static constexpr char kProbabilitiesOutput[] = "probabilities";

  using Head::Head;

  // Returns whether `action` is a floating-point Box of one or two bounded elements.
  static bool IsSteeringBox(const v1::Field& action);

  bool has_speed() const { return target_count() > kSpeed; }

  // Returns a function that maps the bounds of `element` linearly to [0, 1].
  std::function<double(double)> MakeUnitIntervalMap(int64_t element) const;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_STEERING_HEAD_H_
