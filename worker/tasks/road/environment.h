// The road task's environment. Lengths are in meters, angles in radians, and speeds in meters per
// second. x runs along the road, and y to the left of the line between the lanes.

#ifndef DAGGERFLEET_WORKER_TASKS_ROAD_ENVIRONMENT_H_
#define DAGGERFLEET_WORKER_TASKS_ROAD_ENVIRONMENT_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/worker/actor.h"

namespace daggerfleet {

struct Car {
  double x = 0;
  double y = 0;
  double heading = 0;
  double speed = 0;
  double steering_angle = 0;
};

// An action is (target steering angle, target speed).
class RoadEnvironment final : public Environment {
 public:
  static constexpr double kLaneWidth = 3;
  static constexpr double kCruiseSpeed = 5;
  static constexpr double kMaxSteeringAngle = 0.5;

  // The elements of an observation. The edges are those of the car's current lane.
  enum ObservationIndex : uint8_t {
    kLateralOffset,
    kHeading,
    kSpeed,
    kLeftEdgeDistance,
    kRightEdgeDistance,
    kLeftCarDistance,   // To the next parked car in the left lane.
    kRightCarDistance,  // To the next parked car in the right lane.
  };

  explicit RoadEnvironment(v1::Config::Task task = {}) : task_(std::move(task)) {}

  v1::Spaces spaces() const override;
  Observation Reset(int64_t seed) override;
  Transition Step(const Value& action) override;
  std::map<std::string, double> Metrics() const override;
  Image Render() const override;

  // Returns `car` after one step of the kinematic bicycle model.
  static Car AdvanceCar(Car car, const Value& action);
  // Returns whether the center of `car` is beyond the edge of the road.
  static bool IsOffRoad(const Car& car);
  // Returns the index of the parked car that `car` overlaps, if any.
  std::optional<size_t> FindCollision(const Car& car) const;
  // Returns what `car` would observe on the current episode's road.
  Observation MakeObservation(const Car& car) const;

  const Car& car() const { return car_; }
  const std::vector<Car>& parked_cars() const { return parked_cars_; }

 private:
  v1::Config::Task task_;
  Car car_;
  std::vector<Car> parked_cars_;
  std::optional<size_t> last_collision_;  // So that passing through a car counts only once.
  double start_x_ = 0;
  int step_count_ = 0;
  int collision_count_ = 0;
  int departure_count_ = 0;
  int off_road_step_count_ = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_ROAD_ENVIRONMENT_H_
