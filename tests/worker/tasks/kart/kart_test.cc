#include "daggerfleet/worker/tasks/kart/kart.h"

#include "worker/tasks/task_test_util.h"

namespace daggerfleet {
namespace {

TEST(KartTest, DrivingStraightFallsOffRepeatedly) {
  const Actor actor = MakeKartActor({}).value();
  EXPECT_GT(RunConstantAction(*actor.environment, 0, Value{0.F}).metrics().at("falls_per_lap"), 10);
}

}  // namespace
}  // namespace daggerfleet
