#include "daggerfleet/worker/tasks/common/renderer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace daggerfleet {
namespace {

constexpr double kTextureCellsPerMeter = 4;
// Added to ground coordinates, so that texture cell indices are positive.
constexpr double kTextureOriginOffset = 1e4;
// At this distance, a color is blended equally with the sky's.
constexpr double kFogHalfDistance = 120;
// Billboards are drawn only between these depths.
constexpr double kNearPlane = 0.3;
constexpr double kFarPlane = 60;

Color ApplyBrightnessAndFog(Color color, double brightness, Color sky_color, double depth) {
  const double fog = depth / (depth + kFogHalfDistance);
  for (int channel = 0; channel < 3; ++channel) {
    color[channel] = static_cast<uint8_t>(
        std::min(255.0, color[channel] * brightness * (1 - fog) + sky_color[channel] * fog));
  }
  return color;
}

Color ComputeGroundColor(const Scene& scene, double x, double y, double depth) {
  const CoursePosition position = scene.course.Project(x, y);
  const auto band =
      std::find_if(scene.bands.begin(), scene.bands.end() - 1, [&](const GroundBand& candidate) {
        return std::abs(position.lateral_offset) < candidate.max_offset;
      });
  Random cell_random(static_cast<int64_t>((x + kTextureOriginOffset) * kTextureCellsPerMeter)
                         << 32 |
                     static_cast<int64_t>((y + kTextureOriginOffset) * kTextureCellsPerMeter));
  const bool is_even_stripe = static_cast<int>(position.arc_length / band->stripe_length) % 2 == 0;
  return ApplyBrightnessAndFog(is_even_stripe ? band->color : band->stripe_color,
                               1 + band->brightness_noise * cell_random.Uniform(-1, 1),
                               scene.sky_color, depth);
}

}  // namespace

Image RenderScene(const Scene& scene, const Pose& camera_pose, const Camera& camera) {
  Image image(camera.image_width, camera.image_height, scene.sky_color);
  const double focal_length = camera.image_width / 2.0;  // Also the x of the image's center.
  const double horizon_y = std::round(camera.horizon_fraction * camera.image_height);
  const double cosine = std::cos(camera_pose.heading);
  const double sine = std::sin(camera_pose.heading);

  for (int row = static_cast<int>(horizon_y); row < camera.image_height; ++row) {
    const double depth = camera.elevation * focal_length / (row + 0.5 - horizon_y);
    for (int column = 0; column < camera.image_width; ++column) {
      const double rightward = (column + 0.5 - focal_length) / focal_length * depth;
      image.at(column, row) =
          ComputeGroundColor(scene, camera_pose.x + depth * cosine + rightward * sine,
                             camera_pose.y + depth * sine - rightward * cosine, depth);
    }
  }

  // The painter's algorithm: draw the billboards from far to near.
  std::vector<std::pair<double, const Billboard*>> billboards_by_depth;
  for (const Billboard& billboard : scene.billboards) {
    const double depth =
        (billboard.pose.x - camera_pose.x) * cosine + (billboard.pose.y - camera_pose.y) * sine;
    if (depth > kNearPlane && depth < kFarPlane)
      billboards_by_depth.emplace_back(depth, &billboard);
  }
  std::ranges::sort(billboards_by_depth, std::greater{});
  for (const auto& [depth, billboard] : billboards_by_depth) {
    const double scale = focal_length / depth;
    const double rightward =
        (billboard->pose.x - camera_pose.x) * sine - (billboard->pose.y - camera_pose.y) * cosine;
    const double center_x = focal_length + rightward * scale;
    const double bottom = horizon_y + camera.elevation * scale;
    image.FillRectangle(center_x - billboard->width * scale / 2, bottom - billboard->height * scale,
                        center_x + billboard->width * scale / 2, bottom,
                        ApplyBrightnessAndFog(billboard->color, 1, scene.sky_color, depth));
  }
  return image;
}

Color JitterBrightness(Color color, double max_change, Random& random) {
  return ApplyBrightnessAndFog(color, 1 + max_change * random.Uniform(-1, 1), {}, /*depth=*/0);
}

}  // namespace daggerfleet
