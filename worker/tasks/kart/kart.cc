#include "daggerfleet/worker/tasks/kart/kart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "daggerfleet/worker/tasks/common/renderer.h"
#include "daggerfleet/worker/tasks/common/supervisor.h"

namespace daggerfleet {
namespace {

constexpr int kDefaultHorizon = 700;
constexpr double kTrackHalfWidth = 2.5;
constexpr double kMetersPerStep = 1.5;
constexpr double kMaxTurnRate = 0.3;  // Radians per step.
// The fraction of a change in steering that takes effect in one step.
constexpr double kSteeringResponse = 0.6;
constexpr double kFallPenalty = 30;

// An observation is a grid of cells, each the mean color of a square of rendered pixels.
constexpr int kGridRows = 19;
constexpr int kGridColumns = 25;
constexpr int kPixelsPerCellSide = 4;

Scene MakeTrackScene() {
  Random random(1);
  constexpr Color kSkyColor = {12, 10, 40};
  Scene scene{.course = Course(70, std::to_array<Course::Harmonic>({{3, 12}, {7, 5}}), random),
              .sky_color = kSkyColor,
              .bands = {{kTrackHalfWidth - 0.3, {170, 150, 60}, {150, 90, 150}, 6},
                        {kTrackHalfWidth, {240, 240, 240}, {220, 40, 40}, 2},
                        {0, kSkyColor, kSkyColor, 1, 0.8}}};
  for (int i = 0; i < 60; ++i) {
    const CoursePosition position = scene.course.SampleSidePosition(i, 6, 14, random);
    Color color;
    for (uint8_t& channel : color) channel = static_cast<uint8_t>(random.UniformInt(256));
    const double height = random.Uniform(2, 9);
    const double width = random.Uniform(1, 4);
    scene.billboards.emplace_back(scene.course.GetPose(position), width, height, color);
  }
  return scene;
}

// Converts sRGB in [0, 1] to CIE L*a*b*, with the D65 white point.
std::array<float, 3> ConvertSrgbToLab(std::array<float, 3> rgb) {
  for (float& channel : rgb) {
    channel = channel > 0.04045F ? std::pow((channel + 0.055F) / 1.055F, 2.4F) : channel / 12.92F;
  }
  // Computes a tristimulus value relative to white, and applies the L*a*b* nonlinearity.
  const auto compute_component = [&](float red_weight, float green_weight, float blue_weight) {
    const float ratio = (red_weight * rgb[0] + green_weight * rgb[1] + blue_weight * rgb[2]) /
                        (red_weight + green_weight + blue_weight);
    return ratio > 0.008856F ? std::cbrt(ratio) : 7.787F * ratio + 16.F / 116;
  };
  const float x = compute_component(0.4124F, 0.3576F, 0.1805F);
  const float y = compute_component(0.2126F, 0.7152F, 0.0722F);
  const float z = compute_component(0.0193F, 0.1192F, 0.9505F);
  return {116 * y - 16, 500 * (x - y), 200 * (y - z)};
}

// Returns the mean sRGB color of a grid cell, in [0, 1].
std::array<float, 3> ComputeCellColor(const Image& image, int row, int column) {
  std::array<float, 3> mean{};
  for (int dy = 0; dy < kPixelsPerCellSide; ++dy) {
    for (int dx = 0; dx < kPixelsPerCellSide; ++dx) {
      const Color& pixel =
          image.at(column * kPixelsPerCellSide + dx, row * kPixelsPerCellSide + dy);
      for (int channel = 0; channel < 3; ++channel) {
        mean[channel] +=
            static_cast<float>(pixel[channel]) / (255 * kPixelsPerCellSide * kPixelsPerCellSide);
      }
    }
  }
  return mean;
}

class KartEnvironment final : public Environment {
 public:
  explicit KartEnvironment(int horizon) : horizon_(horizon) {}

  v1::Spaces spaces() const override {
    return MakeSpaces(Box({kGridRows, kGridColumns, 3}, -128, 128), Box({1}, -1, 1));
  }

  Observation Reset(int64_t seed) override {
    random_ = Random(seed);
    arc_length_ = random_.Uniform(0, scene_.course.length());
    pose_ = scene_.course.GetPose({arc_length_});
    turn_rate_ = 0;
    distance_ = 0;
    fall_count_ = 0;
    step_count_ = 0;
    return MakeObservation();
  }

  Transition Step(const Value& action) override {
    const double target_turn_rate = kMaxTurnRate * std::clamp(action.As<float>()[0], -1.F, 1.F);
    turn_rate_ = std::lerp(turn_rate_, target_turn_rate, kSteeringResponse);
    pose_.TurnAndAdvance(turn_rate_, kMetersPerStep);
    const CoursePosition position = scene_.course.Project(pose_.x, pose_.y);
    const double progress = scene_.course.ComputeArcDistance(arc_length_, position.arc_length);
    arc_length_ = position.arc_length;
    distance_ += progress;
    ++step_count_;
    const bool has_fallen = std::abs(position.lateral_offset) > kTrackHalfWidth;
    if (has_fallen) {
      pose_ = scene_.course.GetPose({arc_length_});
      ++fall_count_;
    }
    const bool is_lap_complete = distance_ >= scene_.course.length();
    return {MakeObservation(),
            {.reward = progress - (has_fallen ? kFallPenalty : 0),
             .terminated = is_lap_complete,
             .truncated = step_count_ >= horizon_ && !is_lap_complete,
             .failed = has_fallen}};
  }

  std::map<std::string, double> Metrics() const override {
    const double laps = std::max(distance_, kMetersPerStep) / scene_.course.length();
    return {{"falls", fall_count_}, {"laps", laps}, {"falls_per_lap", fall_count_ / laps}};
  }

  Image Render() const override { return RenderChaseView(3 * kPixelsPerCellSide); }

  // Compensates for the steering lag, and so stays close to the center line. As with a skilled
  // player, the expert's own laps contain no recoveries.
  Value ComputeExpertAction() const {
    const double offset = std::abs(scene_.course.Project(pose_.x, pose_.y).lateral_offset);
    const double bearing =
        scene_.course.ComputeLookaheadBearing(pose_, kMetersPerStep * (3 + 1.5 * offset));
    const double target_turn_rate = turn_rate_ + (bearing - turn_rate_) / kSteeringResponse;
    return Value{static_cast<float>(std::clamp(target_turn_rate / kMaxTurnRate, -1.0, 1.0))};
  }

 private:
  // Shows the kart from behind, as the game does. The kart leans into its turn, so the image leaks
  // the previous action, which a learner may copy instead of following the track.
  Image RenderChaseView(int pixels_per_cell_side) const {
    Image image = RenderScene(scene_, camera_pose_,
                              {.image_width = kGridColumns * pixels_per_cell_side,
                               .image_height = kGridRows * pixels_per_cell_side,
                               .elevation = 3,
                               .horizon_fraction = 0.3});
    const double lean = turn_rate_ / kMaxTurnRate;
    image.FillRotatedRectangle(image.width * (0.5 + 0.15 * lean), image.height * 0.87,
                               6 * pixels_per_cell_side, 2.5 * pixels_per_cell_side, -lean,
                               {30, 110, 240});
    return image;
  }

  // The camera noise is larger than the expert's deviation from the center line, so the expert's
  // laps do not reveal which way to correct. Without it, behavior cloning matches DAgger.
  Observation MakeObservation() {
    camera_pose_ = {pose_.x + 0.1 * random_.Normal(), pose_.y + 0.1 * random_.Normal(),
                    pose_.heading + 0.02 * random_.Normal()};
    const Image image = RenderChaseView(kPixelsPerCellSide);
    std::vector<float> features;
    for (int row = 0; row < kGridRows; ++row) {
      for (int column = 0; column < kGridColumns; ++column) {
        features.append_range(ConvertSrgbToLab(ComputeCellColor(image, row, column)));
      }
    }
    return {Value(features)};
  }

  int horizon_;
  const Scene scene_ = MakeTrackScene();
  Random random_;
  Pose camera_pose_;
  Pose pose_;
  double turn_rate_ = 0;
  double arc_length_ = 0;
  double distance_ = 0;
  int fall_count_ = 0;
  int step_count_ = 0;
};

}  // namespace

absl::StatusOr<Actor> MakeKartActor(const v1::Config::Task& task) {
  auto kart =
      std::make_unique<KartEnvironment>(task.has_horizon() ? task.horizon() : kDefaultHorizon);
  auto expert = MakeSimulatedSupervisor(
      MakePrivilegedExpert([&kart = *kart] { return kart.ComputeExpertAction(); }),
      kart->spaces().action(), task, {.should_take_over = MakeDeviationCondition(0.4)});
  return Actor{std::move(kart), std::move(expert)};
}

ReportHooks GetKartReportHooks() {
  return {.figure_specs = {{.name = "falls", .unit = "per episode", .min = 0},
                           {.name = "laps", .unit = "per episode", .min = 0},
                           {.name = "falls_per_lap", .unit = "per lap", .min = 0}}};
}

}  // namespace daggerfleet
