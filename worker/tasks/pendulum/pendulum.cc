#include "daggerfleet/worker/tasks/pendulum/pendulum.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "daggerfleet/core/util/random.h"
#include "daggerfleet/worker/tasks/common/supervisor.h"

namespace daggerfleet {
namespace {

constexpr int kDefaultHorizon = 200;
constexpr double kPi = std::numbers::pi;
constexpr double kStepSeconds = 0.05;
constexpr double kGravityGain = 15;  // 3g / 2l
constexpr double kTorqueGain = 3;    // 3 / ml²
constexpr double kMaxTorque = 2;
constexpr double kMaxAngularVelocity = 8;
constexpr double kMaxUprightAngle = 0.3;

// An observation is (cos(angle), sin(angle), angular velocity), and an action is a torque.
class PendulumEnvironment final : public Environment {
 public:
  explicit PendulumEnvironment(int horizon) : horizon_(horizon) {}

  v1::Spaces spaces() const override {
    return MakeSpaces(Box({-1, -1, -kMaxAngularVelocity}, {1, 1, kMaxAngularVelocity}),
                      Box({1}, -kMaxTorque, kMaxTorque));
  }

  Observation Reset(int64_t seed) override {
    Random random(seed);
    angle_ = random.Uniform(-kPi, kPi);
    angular_velocity_ = random.Uniform(-1, 1);
    step_count_ = 0;
    upright_step_count_ = 0;
    return MakeObservation();
  }

  Transition Step(const Value& action) override {
    const double torque = std::clamp<double>(action.As<float>()[0], -kMaxTorque, kMaxTorque);
    const double cost =
        angle_ * angle_ + 0.1 * angular_velocity_ * angular_velocity_ + 0.001 * torque * torque;
    angular_velocity_ += (kGravityGain * std::sin(angle_) + kTorqueGain * torque) * kStepSeconds;
    angular_velocity_ = std::clamp(angular_velocity_, -kMaxAngularVelocity, kMaxAngularVelocity);
    angle_ = std::remainder(angle_ + angular_velocity_ * kStepSeconds, 2 * kPi);
    const bool is_upright = std::abs(angle_) < kMaxUprightAngle;
    if (is_upright) ++upright_step_count_;
    const bool is_last_step = ++step_count_ == horizon_;
    return {MakeObservation(),
            {.reward = -cost, .truncated = is_last_step, .failed = is_last_step && !is_upright}};
  }

  std::map<std::string, double> Metrics() const override {
    return {{"upright_share", static_cast<double>(upright_step_count_) / std::max(step_count_, 1)}};
  }

  Image Render() const override {
    Image image(280, 200, {245, 245, 245});
    image.FillRotatedRectangle(140 - 42 * std::sin(angle_), 100 - 42 * std::cos(angle_), 84, 12,
                               angle_ + kPi / 2, {200, 80, 70});
    image.FillRotatedRectangle(140, 100, 6, 6, 0, {});  // The pivot.
    return image;
  }

 private:
  Observation MakeObservation() const {
    return {Value{static_cast<float>(std::cos(angle_)), static_cast<float>(std::sin(angle_)),
                  static_cast<float>(angular_velocity_)}};
  }

  int horizon_;
  double angle_ = 0;  // Radians from upright.
  double angular_velocity_ = 0;
  int step_count_ = 0;
  int upright_step_count_ = 0;
};

// Adds energy until the pendulum would just reach the top, and balances it there with PD control.
class SwingUpExpert final : public Expert {
 public:
  Value Act(const Observation& observation) override {
    const std::span<const float> features = observation[0].As<float>();
    const double angle = std::atan2(features[1], features[0]);
    const double velocity = features[2];
    const double energy_deficit = kGravityGain * (1 - features[0]) - velocity * velocity / 2;
    const double torque =
        std::abs(angle) < 0.5 ? -12 * angle - 2.5 * velocity : energy_deficit * velocity;
    return Value{static_cast<float>(std::clamp(torque, -kMaxTorque, kMaxTorque))};
  }
};

}  // namespace

absl::StatusOr<Actor> MakePendulumActor(const v1::Config::Task& task) {
  auto pendulum =
      std::make_unique<PendulumEnvironment>(task.has_horizon() ? task.horizon() : kDefaultHorizon);
  auto expert =
      MakeSimulatedSupervisor(std::make_unique<SwingUpExpert>(), pendulum->spaces().action(), task,
                              {.should_take_over = MakeDeviationCondition(kMaxTorque / 2)});
  return Actor{std::move(pendulum), std::move(expert)};
}

ReportHooks GetPendulumReportHooks() {
  return {
      .figure_specs = {{.name = "upright_share", .unit = "fraction of steps", .min = 0, .max = 1}}};
}

}  // namespace daggerfleet
