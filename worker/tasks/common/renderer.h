// Renders a camera's view of a course: textured ground, a uniform sky, and billboards. Lengths are
// in meters.

#ifndef DAGGERFLEET_WORKER_TASKS_COMMON_RENDERER_H_
#define DAGGERFLEET_WORKER_TASKS_COMMON_RENDERER_H_

#include <vector>

#include "daggerfleet/core/util/random.h"
#include "daggerfleet/worker/image.h"
#include "daggerfleet/worker/tasks/common/course.h"

namespace daggerfleet {

// The ground between the previous band and `max_offset`, on both sides of the center line.
struct GroundBand {
  double max_offset;
  Color color;
  // The two colors alternate every `stripe_length` along the course.
  Color stripe_color = color;
  double stripe_length = 1;
  double brightness_noise = 0;  // The maximum relative change in brightness of a texture cell.
};

// A rectangle that stands on the ground and always faces the camera.
struct Billboard {
  Pose pose;
  double width;
  double height;
  Color color;
};

struct Scene {
  Course course;
  Color sky_color;
  // Ordered outward, and not empty. The last band extends to the horizon.
  std::vector<GroundBand> bands;
  std::vector<Billboard> billboards;
};

// A level pinhole camera with a horizontal field of view of 90 degrees.
struct Camera {
  int image_width;
  int image_height;
  double elevation;
  double horizon_fraction;  // Of the image height, from the top.
};

Image RenderScene(const Scene& scene, const Pose& camera_pose, const Camera& camera);

// Multiplies `color` by a random factor in [1 - max_change, 1 + max_change).
Color JitterBrightness(Color color, double max_change, Random& random);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_COMMON_RENDERER_H_
