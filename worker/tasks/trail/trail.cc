#include "daggerfleet/worker/tasks/trail/trail.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "daggerfleet/worker/tasks/common/renderer.h"
#include "daggerfleet/worker/tasks/common/supervisor.h"

namespace daggerfleet {
namespace {

constexpr int kDefaultHorizon = 150;
constexpr Camera kCamera = {
    .image_width = 101, .image_height = 101, .elevation = 1.5, .horizon_fraction = 0.35};
constexpr double kSideCameraAngle = std::numbers::pi / 6;
constexpr double kTrailHalfWidth = 1;
constexpr double kMaxLateralOffset = 2.5;  // The episode fails beyond it, where the trees begin.
constexpr double kMaxMetersPerStep = 0.4;
constexpr double kMaxTurnRate = 0.2;  // Radians per step.
constexpr double kExpertLookahead = 3;

Scene MakeForestScene(Random& random) {
  Scene scene{.course = Course(40, std::to_array<Course::Harmonic>({{4, 4}, {9, 1.5}}), random),
              .sky_color = JitterBrightness({150, 180, 170}, 0.3, random)};
  const Color soil_color = JitterBrightness({140, 110, 75}, 0.3, random);
  const Color foliage_color = JitterBrightness({70, 105, 50}, 0.3, random);
  scene.bands = {{kTrailHalfWidth * random.Uniform(0.7, 1.2), soil_color, soil_color, 1, 0.25},
                 {0, foliage_color, foliage_color, 1, 0.45}};
  constexpr int kPlantCount = 500;
  for (int i = 0; i < kPlantCount; ++i) {
    const CoursePosition position =
        scene.course.SampleSidePosition(i, kMaxLateralOffset + 0.5, 10, random);
    const bool is_tree = random.UniformInt(3) > 0;
    const Color color = JitterBrightness(is_tree ? Color{70, 50, 35} : foliage_color, 0.4, random);
    const double height = is_tree ? 15 : random.Uniform(0.3, 1);
    const double width = random.Uniform(0.2, is_tree ? 0.6 : 1.5);
    scene.billboards.emplace_back(scene.course.GetPose(position), width, height, color);
  }
  return scene;
}

// An action is (steering, throttle), and an observation is an RGB image.
class TrailEnvironment final : public Environment {
 public:
  explicit TrailEnvironment(int horizon) : horizon_(horizon) {}

  v1::Spaces spaces() const override {
    return MakeSpaces(Box({kCamera.image_height, kCamera.image_width, 3}, 0, 255, "uint8"),
                      Box({-1., 0.}, {1., 1.}));
  }

  Observation Reset(int64_t seed) override {
    random_ = Random(seed);
    scene_ = MakeForestScene(random_);
    position_ = {};
    pose_ = scene_.course.GetPose(position_);
    distance_ = 0;
    step_count_ = 0;
    is_hiker_step_ = false;
    return MakeObservation();
  }

  Transition Step(const Value& action) override {
    if (std::exchange(is_hiker_step_, false)) {
      AdvanceHiker();
    } else {
      const float steering = std::clamp(action.As<float>()[0], -1.F, 1.F);
      const float throttle = std::clamp(action.As<float>()[1], 0.F, 1.F);
      pose_.TurnAndAdvance(kMaxTurnRate * steering, kMaxMetersPerStep * throttle);
    }
    const CoursePosition previous =
        std::exchange(position_, scene_.course.Project(pose_.x, pose_.y));
    const double progress =
        scene_.course.ComputeArcDistance(previous.arc_length, position_.arc_length);
    distance_ += progress;
    ++step_count_;
    return {MakeObservation(),
            {.reward = progress,
             .terminated = IsOffTrail(),
             .truncated = step_count_ >= horizon_ && !IsOffTrail(),
             .failed = IsOffTrail()}};
  }

  std::map<std::string, double> Metrics() const override {
    return {{"metres", distance_}, {"lost", IsOffTrail() ? 1 : 0}};
  }

  Image Render() const override { return RenderScene(scene_, pose_, kCamera); }

  // Classifies the view as that of the nearest of the three cameras, and returns the action that
  // the paper's controller takes for that class.
  Value ComputeExpertAction() const {
    const double bearing = scene_.course.ComputeLookaheadBearing(pose_, kExpertLookahead);
    if (std::abs(bearing) < kSideCameraAngle / 2) return Value{0.F, 1.F};
    return Value{bearing > 0 ? 1.F : -1.F, 0.F};
  }

  // Makes the next Step() ignore its action and move as the hiker does.
  void RequestHikerStep() { is_hiker_step_ = true; }

 private:
  bool IsOffTrail() const { return std::abs(position_.lateral_offset) > kMaxLateralOffset; }

  // Moves along the trail with some noise, and switches to the next of the three cameras.
  void AdvanceHiker() {
    pose_ = scene_.course.GetPose({position_.arc_length + kMaxMetersPerStep,
                                   0.8 * position_.lateral_offset + 0.15 * random_.Normal()});
    const double heading_noise = random_.Uniform(-0.1, 0.1);
    const double camera_angle = (step_count_ % 3 - 1) * kSideCameraAngle;
    const double bearing = scene_.course.ComputeLookaheadBearing(pose_, kExpertLookahead);
    pose_.TurnAndAdvance(bearing + camera_angle + heading_noise, 0);
  }

  Observation MakeObservation() const {
    const Image image = Render();
    return {Value::FromBytes("uint8", AsBytes<Color>(image.pixels))};
  }

  int horizon_;
  Random random_;
  Scene scene_;
  Pose pose_;
  CoursePosition position_;
  double distance_ = 0;
  int step_count_ = 0;
  bool is_hiker_step_ = false;
};

// Forwards to `supervisor`, and requests a hiker step whenever it takes control.
class HikerExpert final : public Expert {
 public:
  HikerExpert(TrailEnvironment& trail, std::unique_ptr<Expert> supervisor)
      : trail_(trail), supervisor_(std::move(supervisor)) {}

  void Reset() override { supervisor_->Reset(); }

  Value Advise(const Observation& observation) override { return supervisor_->Advise(observation); }

  Value Act(const Observation& observation) override {
    trail_.RequestHikerStep();
    return supervisor_->Act(observation);
  }

  std::optional<Value> Supervise(const Observation& observation, const Value& proposal) override {
    std::optional<Value> action = supervisor_->Supervise(observation, proposal);
    if (action) trail_.RequestHikerStep();
    return action;
  }

 private:
  TrailEnvironment& trail_;
  std::unique_ptr<Expert> supervisor_;
};

}  // namespace

absl::StatusOr<Actor> MakeTrailActor(const v1::Config::Task& task) {
  auto trail =
      std::make_unique<TrailEnvironment>(task.has_horizon() ? task.horizon() : kDefaultHorizon);
  auto supervisor = MakeSimulatedSupervisor(
      MakePrivilegedExpert([&trail = *trail] { return trail.ComputeExpertAction(); }),
      trail->spaces().action(), task,
      {.should_take_over = MakeDeviationCondition(0.9), .agreement_steps = 3});
  auto expert = std::make_unique<HikerExpert>(*trail, std::move(supervisor));
  return Actor{std::move(trail), std::move(expert)};
}

}  // namespace daggerfleet
