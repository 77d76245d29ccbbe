#include "daggerfleet/worker/tasks/trail/trail.h"

#include "worker/tasks/task_test_util.h"

namespace daggerfleet {
namespace {

TEST(TrailTest, ExpertEpisodeCyclesThroughTheThreeClasses) {
  const Actor actor = MakeTrailActor({}).value();
  Observation observation = actor.environment->Reset(0);
  std::string labels;  // Left, straight or right.
  for (int step = 0; step < 10; ++step) {
    const Value label = actor.expert->Act(observation);
    labels += "LSR"[static_cast<int>(label.As<float>()[0]) + 1];
    observation = actor.environment->Step(label).observation;
  }
  // The left camera is first, and the trail is to its right.
  EXPECT_EQ(labels.substr(1), "RSLRSLRSL");
}

TEST(TrailTest, WalkingStraightLeavesTheTrail) {
  const Actor actor = MakeTrailActor({}).value();
  EXPECT_EQ(RunConstantAction(*actor.environment, 0, Value{0.F, 1.F}).metrics().at("lost"), 1);
}

}  // namespace
}  // namespace daggerfleet
