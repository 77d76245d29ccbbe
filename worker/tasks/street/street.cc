#include "daggerfleet/worker/tasks/street/street.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "daggerfleet/worker/tasks/common/renderer.h"
#include "daggerfleet/worker/tasks/common/supervisor.h"

namespace daggerfleet {
namespace {

constexpr int kDefaultHorizon = 200;
constexpr Camera kCamera = {
    .image_width = 200, .image_height = 200, .elevation = 1.4, .horizon_fraction = 0.45};
constexpr double kStreetHalfWidth = 3;
constexpr double kVehicleHalfWidth = 0.5;
constexpr double kMaxMetersPerStep = 0.6;
constexpr double kMaxCurvature = 0.15;
constexpr double kCollisionPenalty = 30;
constexpr double kExpertStopDistance = 6;
constexpr double kExpertLookahead = 6;
constexpr int kObstacleSpacing = 30;
// An obstacle moves aside once the vehicle has been within this distance for this many steps.
constexpr double kYieldDistance = 9;
constexpr int kYieldDelaySteps = 20;

Scene MakeStreetScene(Random& random) {
  Scene scene{.course = Course(60, std::to_array<Course::Harmonic>({{3, 8}, {7, 2}}), random),
              .sky_color = JitterBrightness({200, 210, 225}, 0.15, random)};
  constexpr Color kMarkingColor = {235, 235, 235};
  const Color asphalt_color = JitterBrightness({85, 85, 90}, 0.25, random);
  const Color sidewalk_color = JitterBrightness({160, 155, 150}, 0.2, random);
  scene.bands = {{0.1, kMarkingColor, asphalt_color, 2},
                 {kStreetHalfWidth - 0.2, asphalt_color, asphalt_color, 1, 0.12},
                 {kStreetHalfWidth, kMarkingColor},
                 {0, sidewalk_color, sidewalk_color, 1, 0.15}};
  constexpr int kBuildingCount = 160;
  for (int i = 0; i < kBuildingCount; ++i) {
    const CoursePosition position = scene.course.SampleSidePosition(i, 9, 14, random);
    const Color color = JitterBrightness({140, 125, 115}, 0.5, random);
    const double height = random.Uniform(4, 14);
    const double width = random.Uniform(3, 7);
    scene.billboards.emplace_back(scene.course.GetPose(position), width, height, color);
  }
  return scene;
}

// An action is (steering, throttle), and an observation is a grayscale image.
class StreetEnvironment final : public Environment {
 public:
  explicit StreetEnvironment(int horizon) : horizon_(horizon) {}

  v1::Spaces spaces() const override {
    return MakeSpaces(Box({kCamera.image_height, kCamera.image_width}, 0, 255, "uint8"),
                      Box({-1., 0.}, {1., 1.}));
  }

  Observation Reset(int64_t seed) override {
    Random random(seed);
    scene_ = MakeStreetScene(random);
    obstacles_.clear();
    for (int i = 1; i * kObstacleSpacing < scene_.course.length() - kObstacleSpacing; ++i) {
      AddObstacle(i * kObstacleSpacing, random);
    }
    position_ = {.lateral_offset = random.Uniform(-1.5, 1.5)};
    pose_ = scene_.course.GetPose(position_);
    pose_.TurnAndAdvance(random.Uniform(-0.3, 0.3), 0);
    distance_ = 0;
    step_count_ = 0;
    collision_count_ = 0;
    return MakeObservation();
  }

  Transition Step(const Value& action) override {
    const float steering = std::clamp(action.As<float>()[0], -1.F, 1.F);
    const float throttle = std::clamp(action.As<float>()[1], 0.F, 1.F);
    const double step_length = kMaxMetersPerStep * throttle;
    pose_.TurnAndAdvance(kMaxCurvature * step_length * steering, step_length);
    const CoursePosition previous =
        std::exchange(position_, scene_.course.Project(pose_.x, pose_.y));
    const double progress =
        scene_.course.ComputeArcDistance(previous.arc_length, position_.arc_length);
    distance_ += progress;
    ++step_count_;
    const bool has_collided = UpdateObstacles();
    if (has_collided) ++collision_count_;
    return {MakeObservation(),
            {.reward = progress - (has_collided ? kCollisionPenalty : 0),
             .terminated = IsOffStreet(),
             .truncated = step_count_ >= horizon_ && !IsOffStreet(),
             .failed = has_collided || IsOffStreet()}};
  }

  std::map<std::string, double> Metrics() const override {
    return {{"metres", distance_},
            {"collisions", collision_count_},
            {"departures", IsOffStreet() ? 1 : 0}};
  }

  Image Render() const override { return RenderScene(scene_, pose_, kCamera); }

  Value ComputeExpertAction() const {
    const bool is_blocked = std::ranges::any_of(obstacles_, [&](const Obstacle& obstacle) {
      return IsAhead(obstacle, kExpertStopDistance) &&
             std::abs(obstacle.position.lateral_offset) < 2.2;
    });
    const double bearing = scene_.course.ComputeLookaheadBearing(pose_, kExpertLookahead);
    return Value{static_cast<float>(std::clamp(2 * bearing, -1.0, 1.0)), is_blocked ? 0.F : 1.F};
  }

 private:
  struct Obstacle {
    CoursePosition position;
    size_t billboard_index;
    double lateral_velocity;  // Meters per step, once it yields.
    int steps_near_vehicle = 0;
    bool was_hit = false;
  };

  void AddObstacle(double mean_arc_length, Random& random) {
    const CoursePosition position{mean_arc_length + random.Uniform(-8, 8),
                                  random.Uniform(-0.6, 0.6)};
    const double lateral_velocity = random.UniformInt(2) == 0 ? 0.3 : -0.3;
    const Color base_color = random.UniformInt(2) == 0 ? Color{35, 30, 40} : Color{225, 190, 150};
    const Color color = JitterBrightness(base_color, 0.2, random);
    const double height = random.Uniform(1.4, 2);
    const double width = random.Uniform(0.7, 1.8);
    obstacles_.emplace_back(position, scene_.billboards.size(), lateral_velocity);
    scene_.billboards.emplace_back(scene_.course.GetPose(position), width, height, color);
  }

  bool IsOffStreet() const { return std::abs(position_.lateral_offset) > kStreetHalfWidth; }

  bool IsAhead(const Obstacle& obstacle, double max_distance) const {
    const double distance =
        scene_.course.ComputeArcDistance(position_.arc_length, obstacle.position.arc_length);
    return distance > 0 && distance < max_distance;
  }

  // Moves the obstacles that are yielding. Returns whether the vehicle hit one for the first time.
  bool UpdateObstacles() {
    bool has_new_collision = false;
    for (Obstacle& obstacle : obstacles_) {
      Billboard& billboard = scene_.billboards[obstacle.billboard_index];
      if (IsAhead(obstacle, kYieldDistance)) ++obstacle.steps_near_vehicle;
      if (obstacle.steps_near_vehicle > kYieldDelaySteps &&
          std::abs(obstacle.position.lateral_offset) < kStreetHalfWidth + 2) {
        obstacle.position.lateral_offset += obstacle.lateral_velocity;
        billboard.pose = scene_.course.GetPose(obstacle.position);
      }
      const double lateral_distance =
          std::abs(obstacle.position.lateral_offset - position_.lateral_offset);
      if (IsAhead(obstacle, 1) && lateral_distance < billboard.width / 2 + kVehicleHalfWidth) {
        has_new_collision |= !std::exchange(obstacle.was_hit, true);
      }
    }
    return has_new_collision;
  }

  Observation MakeObservation() const {
    const Image image = Render();
    std::vector<uint8_t> grayscale(image.pixels.size());
    std::ranges::transform(image.pixels, grayscale.begin(),
                           [](const Color& rgb) { return (rgb[0] + 2 * rgb[1] + rgb[2]) / 4; });
    return {Value(grayscale)};
  }

  int horizon_;
  Scene scene_;
  std::vector<Obstacle> obstacles_;
  Pose pose_;
  CoursePosition position_;
  double distance_ = 0;
  int step_count_ = 0;
  int collision_count_ = 0;
};

}  // namespace

absl::StatusOr<Actor> MakeStreetActor(const v1::Config::Task& task) {
  auto street =
      std::make_unique<StreetEnvironment>(task.has_horizon() ? task.horizon() : kDefaultHorizon);
  auto expert = MakeSimulatedSupervisor(
      MakePrivilegedExpert([&street = *street] { return street.ComputeExpertAction(); }),
      street->spaces().action(), task,
      {.should_take_over = MakeDeviationCondition(0.5), .agreement_steps = 3});
  return Actor{std::move(street), std::move(expert)};
}

}  // namespace daggerfleet
