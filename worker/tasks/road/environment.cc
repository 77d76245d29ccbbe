#include "daggerfleet/worker/tasks/road/environment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "daggerfleet/core/util/random.h"

namespace daggerfleet {
namespace {

constexpr int kDefaultHorizon = 900;
constexpr double kStepSeconds = 0.1;
constexpr double kRoadLength = 300;
constexpr double kParkedCarSpacing = 30;
constexpr double kParkedCarJitter = 5;
constexpr double kCollisionPenalty = 30;

constexpr double kCarLength = 4;
constexpr double kCarWidth = 1.5;
constexpr double kWheelbase = 2.7;
constexpr double kMaxSteeringRate = 2;  // Radians per second.
constexpr double kMaxAcceleration = 3;
constexpr double kMaxSpeed = 6;

// Beyond these limits the car cannot recover, and the episode ends.
constexpr double kMaxLateralOffset = 12;
constexpr double kMaxHeading = std::numbers::pi / 2;

constexpr double kSensorRange = 60;
// A parked car is still observed until it is this far behind, when it is safe to change lanes.
constexpr double kRearSensorRange = 5;

double MoveToward(double value, double target, double max_change) {
  return value + std::clamp(target - value, -max_change, max_change);
}

// The separating axis test. `parked_car` must have a heading of 0.
bool CarsOverlap(const Car& car, const Car& parked_car) {
  const double dx = parked_car.x - car.x;
  const double dy = parked_car.y - car.y;
  if (std::abs(dx) > 2 * kCarLength) return false;
  const double cosine = std::cos(car.heading);
  const double sine = std::sin(car.heading);
  const double longitudinal_extent =
      (kCarLength * (1 + std::abs(cosine)) + kCarWidth * std::abs(sine)) / 2;
  const double lateral_extent =
      (kCarWidth * (1 + std::abs(cosine)) + kCarLength * std::abs(sine)) / 2;
  return std::abs(dx) < longitudinal_extent && std::abs(dy) < lateral_extent &&
         std::abs(dx * cosine + dy * sine) < longitudinal_extent &&
         std::abs(dy * cosine - dx * sine) < lateral_extent;
}

}  // namespace

v1::Spaces RoadEnvironment::spaces() const {
  return MakeSpaces(Box({7}, -INFINITY, INFINITY),
                    Box({-kMaxSteeringAngle, 0}, {kMaxSteeringAngle, kMaxSpeed}));
}

Observation RoadEnvironment::Reset(int64_t seed) {
  *this = RoadEnvironment(task_);
  Random random(seed);
  const auto sample_lane_center = [&] {
    return (random.UniformInt(2) == 0 ? 1 : -1) * kLaneWidth / 2;
  };
  const auto sample_spacing = [&] {
    return kParkedCarSpacing + random.Uniform(-kParkedCarJitter, kParkedCarJitter);
  };
  Car parked_car{.x = sample_spacing()};
  while (parked_car.x < kRoadLength) {
    parked_car.y = sample_lane_center();
    parked_cars_.push_back(parked_car);
    parked_car.x += sample_spacing();
  }
  car_ = {.y = sample_lane_center(), .speed = kCruiseSpeed};
  if (task_.scattered()) {
    constexpr double kMaxInitialHeading = std::numbers::pi / 12;
    do {
      car_ = {.x = parked_cars_[0].x - random.Uniform(0, 8),
              .y = random.Uniform(-6, 6),
              .heading = random.Uniform(-kMaxInitialHeading, kMaxInitialHeading),
              .speed = random.Uniform(4, 5)};
    } while (FindCollision(car_));
  }
  start_x_ = car_.x;
  return MakeObservation(car_);
}

Transition RoadEnvironment::Step(const Value& action) {
  const Car previous = std::exchange(car_, AdvanceCar(car_, action));
  ++step_count_;
  const std::optional<size_t> collision = FindCollision(car_);
  const bool is_off_road = IsOffRoad(car_);
  const bool is_unrecoverable =
      std::abs(car_.y) > kMaxLateralOffset || std::abs(car_.heading) > kMaxHeading;
  const bool terminated = is_unrecoverable || car_.x >= kRoadLength;
  const int horizon = task_.has_horizon() ? task_.horizon() : kDefaultHorizon;
  Outcome outcome{.reward = is_off_road ? 0 : car_.x - previous.x,
                  .terminated = terminated,
                  .truncated = step_count_ >= horizon && !terminated,
                  .failed = is_off_road || collision || is_unrecoverable};
  if (collision && collision != last_collision_) {
    last_collision_ = collision;
    ++collision_count_;
    outcome.reward -= kCollisionPenalty;
  }
  if (is_off_road) {
    ++off_road_step_count_;
    if (!IsOffRoad(previous)) ++departure_count_;
  }
  return {MakeObservation(car_), outcome};
}

std::map<std::string, double> RoadEnvironment::Metrics() const {
  return {{"metres", car_.x - start_x_},
          {"collisions", collision_count_},
          {"departures", departure_count_},
          {"seconds_off_road", off_road_step_count_ * kStepSeconds}};
}

// A top-down view that scrolls with the car.
Image RoadEnvironment::Render() const {
  constexpr double kPixelsPerMeter = 10;
  constexpr double kOrigin = 80;  // In pixels: the x of the car, and the y of the center line.
  Image image(480, 160, {102, 153, 102});
  const auto draw_box = [&](const Car& center, double length, double width, Color color) {
    image.FillRotatedRectangle(kOrigin + (center.x - car_.x) * kPixelsPerMeter,
                               kOrigin - center.y * kPixelsPerMeter, length * kPixelsPerMeter,
                               width * kPixelsPerMeter, center.heading, color);
  };
  image.FillRectangle(0, kOrigin - kLaneWidth * kPixelsPerMeter, image.width,
                      kOrigin + kLaneWidth * kPixelsPerMeter, {80, 80, 80});
  for (int dash = -2; dash < 10; ++dash) {
    draw_box({.x = 5 * (std::floor(car_.x / 5) + dash)}, 2, 0.2, {240, 240, 240});
  }
  for (const Car& parked_car : parked_cars_) {
    draw_box(parked_car, kCarLength, kCarWidth, {200, 200, 200});
  }
  draw_box(car_, kCarLength, kCarWidth,
           FindCollision(car_) || IsOffRoad(car_) ? Color{230, 40, 40} : Color{50, 150, 255});
  return image;
}

Car RoadEnvironment::AdvanceCar(Car car, const Value& action) {
  const std::span<const float> targets = action.As<float>();
  car.steering_angle = MoveToward(
      car.steering_angle, std::clamp<double>(targets[0], -kMaxSteeringAngle, kMaxSteeringAngle),
      kMaxSteeringRate * kStepSeconds);
  car.speed = MoveToward(car.speed, std::clamp<double>(targets[1], 0, kMaxSpeed),
                         kMaxAcceleration * kStepSeconds);
  const double distance = car.speed * kStepSeconds;
  car.x += distance * std::cos(car.heading);
  car.y += distance * std::sin(car.heading);
  car.heading += distance * std::tan(car.steering_angle) / kWheelbase;
  return car;
}

bool RoadEnvironment::IsOffRoad(const Car& car) { return std::abs(car.y) > kLaneWidth; }

std::optional<size_t> RoadEnvironment::FindCollision(const Car& car) const {
  for (size_t i = 0; i < parked_cars_.size(); ++i) {
    if (CarsOverlap(car, parked_cars_[i])) return i;
  }
  return std::nullopt;
}

Observation RoadEnvironment::MakeObservation(const Car& car) const {
  double left_car_distance = kSensorRange;
  double right_car_distance = kSensorRange;
  for (const Car& parked_car : parked_cars_) {
    const double distance = parked_car.x - car.x;
    double& nearest = parked_car.y > 0 ? left_car_distance : right_car_distance;
    if (distance > -kRearSensorRange) nearest = std::min(nearest, distance);
  }
  const double left_edge_distance = (car.y > 0 ? kLaneWidth : 0) - car.y;
  const double right_edge_distance = kLaneWidth - left_edge_distance;
  const std::array features = {car.y,
                               car.heading,
                               car.speed,
                               left_edge_distance,
                               right_edge_distance,
                               left_car_distance,
                               right_car_distance};
  return {Value(std::vector<float>(features.begin(), features.end()))};
}

}  // namespace daggerfleet
