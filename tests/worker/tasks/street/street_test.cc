#include "daggerfleet/worker/tasks/street/street.h"

#include "worker/tasks/task_test_util.h"

namespace daggerfleet {
namespace {

TEST(StreetTest, ExpertSteeringAtFullThrottleCollides) {
  const Actor actor = MakeStreetActor({}).value();
  const auto never_brake = [&](const Observation& observation) {
    return Value{actor.expert->Act(observation).As<float>()[0], 1.F};
  };
  const v1::EpisodeResult result =
      RunEpisode(*actor.environment, 0, kMaxTestSteps, never_brake).value();
  EXPECT_GE(result.metrics().at("collisions"), 2);
}

}  // namespace
}  // namespace daggerfleet
