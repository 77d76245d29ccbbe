#include "daggerfleet/worker/tasks/road/environment.h"

#include <algorithm>

#include "worker/tasks/task_test_util.h"

namespace daggerfleet {
namespace {

TEST(RoadTest, DrivingStraightHitsEachCarInTheLaneOnce) {
  RoadEnvironment road;
  const v1::EpisodeResult result = RunConstantAction(road, 3, Value{0.F, 5.F});
  const auto cars_in_lane = std::ranges::count(road.parked_cars(), road.car().y, &Car::y);
  ASSERT_GT(cars_in_lane, 0);
  EXPECT_EQ(result.steps(), 600);
  EXPECT_EQ(result.metrics().at("collisions"), cars_in_lane);
  EXPECT_EQ(result.metrics().at("departures"), 0);
  EXPECT_TRUE(result.failed());
}

TEST(RoadTest, ConstantSteeringLeavesTheRoadOnce) {
  RoadEnvironment road;
  const v1::EpisodeResult result = RunConstantAction(road, 3, Value{0.2F, 5.F});
  EXPECT_EQ(result.metrics().at("departures"), 1);
  EXPECT_GT(result.metrics().at("seconds_off_road"), 1);
}

}  // namespace
}  // namespace daggerfleet
