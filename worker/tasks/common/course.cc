#include "daggerfleet/worker/tasks/common/course.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace daggerfleet {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;
constexpr int kSampleCount = 1024;
constexpr double kAngleStep = kTwoPi / kSampleCount;

}  // namespace

void Pose::TurnAndAdvance(double turn_angle, double distance) {
  heading -= turn_angle;
  x += distance * std::cos(heading);
  y += distance * std::sin(heading);
}

double Pose::ComputeBearing(const Pose& target) const {
  return std::remainder(heading - std::atan2(target.y - y, target.x - x), kTwoPi);
}

Course::Course(double radius, std::span<const Harmonic> harmonics, Random& random)
    : direction_(random.UniformInt(2) == 0 ? 1 : -1) {
  std::vector<double> phases(harmonics.size());
  for (double& phase : phases) phase = random.Uniform(0, kTwoPi);
  double arc_length = 0;
  for (int i = 0; i <= kSampleCount; ++i) {
    double local_radius = radius;
    double radius_derivative = 0;
    for (size_t k = 0; k < harmonics.size(); ++k) {
      const auto [frequency, amplitude] = harmonics[k];
      const double angle = frequency * i * kAngleStep + phases[k];
      local_radius += amplitude * std::sin(angle);
      radius_derivative += amplitude * frequency * std::cos(angle);
    }
    const double length_per_radian = std::hypot(local_radius, radius_derivative);
    samples_.emplace_back(local_radius, arc_length, local_radius / length_per_radian);
    arc_length += length_per_radian * kAngleStep;
  }
}

CoursePosition Course::Project(double x, double y) const {
  const double angle = std::atan2(static_cast<float>(direction_ * y), static_cast<float>(x));
  const double fractional_index = (angle < 0 ? angle + kTwoPi : angle) / kAngleStep;
  const int index = std::min(static_cast<int>(fractional_index), kSampleCount - 1);
  const Sample& start = samples_[index];
  const Sample& end = samples_[index + 1];
  const double fraction = fractional_index - index;
  const double inward_distance =
      start.radius + fraction * (end.radius - start.radius) - std::sqrt(x * x + y * y);
  return {.arc_length = start.arc_length + fraction * (end.arc_length - start.arc_length),
          .lateral_offset = direction_ * inward_distance * start.tangent_cosine};
}

Pose Course::GetPose(CoursePosition position) const {
  const double arc_length =
      position.arc_length - length() * std::floor(position.arc_length / length());
  const auto next = std::ranges::upper_bound(samples_.begin() + 1, samples_.end() - 1, arc_length,
                                             {}, &Sample::arc_length);
  const auto previous = next - 1;
  const auto get_point = [&](auto sample) {
    const double angle = static_cast<double>(sample - samples_.begin()) * kAngleStep;
    return Pose{sample->radius * std::cos(angle), direction_ * sample->radius * std::sin(angle)};
  };
  const Pose start = get_point(previous);
  const Pose end = get_point(next);
  const double fraction =
      (arc_length - previous->arc_length) / (next->arc_length - previous->arc_length);
  const double heading = std::atan2(end.y - start.y, end.x - start.x);
  return {std::lerp(start.x, end.x, fraction) - position.lateral_offset * std::sin(heading),
          std::lerp(start.y, end.y, fraction) + position.lateral_offset * std::cos(heading),
          heading};
}

double Course::ComputeLookaheadBearing(const Pose& pose, double lookahead) const {
  return pose.ComputeBearing(GetPose({Project(pose.x, pose.y).arc_length + lookahead}));
}

double Course::ComputeArcDistance(double from, double to) const {
  return std::remainder(to - from, length());
}

CoursePosition Course::SampleSidePosition(int index, double min_offset, double max_offset,
                                          Random& random) const {
  return {.arc_length = random.Uniform(0, length()),
          .lateral_offset = (index % 2 == 0 ? 1 : -1) * random.Uniform(min_offset, max_offset)};
}

}  // namespace daggerfleet
