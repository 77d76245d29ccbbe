// The geometry of a closed, winding course on flat ground, for the tasks with camera observations.
// Lengths are in meters and angles in radians.

#ifndef DAGGERFLEET_WORKER_TASKS_COMMON_COURSE_H_
#define DAGGERFLEET_WORKER_TASKS_COMMON_COURSE_H_

#include <span>
#include <vector>

#include "daggerfleet/core/util/random.h"

namespace daggerfleet {

struct Pose {
  double x = 0;
  double y = 0;
  double heading = 0;  // Counterclockwise from the x axis.

  // Turns clockwise by `turn_angle`, and then moves forward by `distance`.
  void TurnAndAdvance(double turn_angle, double distance);
  // Returns the clockwise angle from the heading to `target`, in [-pi, pi].
  double ComputeBearing(const Pose& target) const;
};

// A point in a course's own (Frenet) coordinates.
struct CoursePosition {
  double arc_length = 0;      // Along the center line, from 0 to Course::length().
  double lateral_offset = 0;  // To the left of the center line.
};

// The center line is the polar curve r(a) = radius + sum of amplitude * sin(frequency * a + phase),
// so a point's position on the course follows from its polar angle. Immutable.
class Course {
 public:
  struct Harmonic {
    int frequency;  // Periods per lap.
    double amplitude;
  };

  // An empty course, which must be assigned to before it is used.
  Course() = default;
  // Draws the direction of travel and the phases from `random`.
  Course(double radius, std::span<const Harmonic> harmonics, Random& random);

  CoursePosition Project(double x, double y) const;
  // Returns the pose at `position`, facing in the direction of travel. The arc length wraps around.
  Pose GetPose(CoursePosition position) const;
  // Returns the bearing from `pose` to the point on the center line that is `lookahead` further on.
  double ComputeLookaheadBearing(const Pose& pose, double lookahead) const;
  // Returns the shortest signed distance between two arc lengths; positive if `to` is ahead.
  double ComputeArcDistance(double from, double to) const;
  // Returns a random position beside the course: to the left for an even `index`, else to the
  // right.
  CoursePosition SampleSidePosition(int index, double min_offset, double max_offset,
                                    Random& random) const;

  double length() const { return samples_.back().arc_length; }

 private:
  struct Sample {
    double radius;
    double arc_length;
    // The cosine of the angle between the center line and a circle around the origin. It converts
    // a radial distance into a lateral offset.
    double tangent_cosine;
  };

  std::vector<Sample> samples_;  // At equal angles, with the first point repeated at the end.
  double direction_ = 1;         // 1 for counterclockwise, -1 for clockwise.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_COMMON_COURSE_H_
