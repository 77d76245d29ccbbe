#include "daggerfleet/worker/tasks/road/road.h"

#include <algorithm>
#include <cmath>

#include "daggerfleet/worker/tasks/common/supervisor.h"
#include "daggerfleet/worker/tasks/road/environment.h"

namespace daggerfleet {
namespace {

constexpr double kLaneChangeDistance = 20;
constexpr double kMaxTargetHeading = 0.35;
constexpr int kSupervisorLookaheadSteps = 15;

// Keeps its lane until a parked car is near, and then steers for the lane with more free space. It
// slows down in proportion to its distance from the center of the target lane.
class LaneChangingExpert final : public Expert {
 public:
  Value Act(const Observation& observation) override {
    using enum RoadEnvironment::ObservationIndex;
    const std::span<const float> features = observation[0].As<float>();
    const double left_distance = features[kLeftCarDistance];
    const double right_distance = features[kRightCarDistance];
    const bool targets_left_lane = std::min(left_distance, right_distance) < kLaneChangeDistance
                                       ? right_distance < left_distance
                                       : features[kLateralOffset] > 0;
    const double target_y = (targets_left_lane ? 1 : -1) * RoadEnvironment::kLaneWidth / 2;
    const double lateral_error = target_y - features[kLateralOffset];
    const double target_heading =
        std::clamp(0.2 * lateral_error, -kMaxTargetHeading, kMaxTargetHeading);
    const double steering_angle =
        std::clamp(1.8 * (target_heading - features[kHeading]), -RoadEnvironment::kMaxSteeringAngle,
                   RoadEnvironment::kMaxSteeringAngle);
    const double speed = RoadEnvironment::kCruiseSpeed - std::min(std::abs(lateral_error) / 3, 1.0);
    return Value{static_cast<float>(steering_angle), static_cast<float>(speed)};
  }
};

// Returns whether repeating `action` leaves the road or hits a car within the lookahead.
bool LeadsToFailure(const RoadEnvironment& road, const Value& action) {
  Car car = road.car();
  for (int i = 0; i < kSupervisorLookaheadSteps; ++i) {
    car = RoadEnvironment::AdvanceCar(car, action);
    if (RoadEnvironment::IsOffRoad(car) || road.FindCollision(car)) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<Actor> MakeRoadActor(const v1::Config::Task& task) {
  auto road = std::make_unique<RoadEnvironment>(task);
  const auto is_unsafe = [&road = *road](const Value& proposal, const Value& /*expert_action*/) {
    return LeadsToFailure(road, proposal);
  };
  auto expert =
      MakeSimulatedSupervisor(std::make_unique<LaneChangingExpert>(), road->spaces().action(), task,
                              {.should_take_over = is_unsafe});
  return Actor{std::move(road), std::move(expert)};
}

}  // namespace daggerfleet
