#include "daggerfleet/worker/tasks/platformer/platformer.h"

#include <array>

#include "worker/tasks/task_test_util.h"

namespace daggerfleet {
namespace {

TEST(PlatformerTest, PlannerFinishesLevelsThatRunningRightDoesNot) {
  const Actor actor = MakePlatformerActor({}).value();
  EXPECT_EQ(GetInputWidth(actor.environment->spaces()), 27'152);
  const Value run_right(std::array<int8_t, 4>{0, 1, 0, 1});
  for (int seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    EXPECT_EQ(RunExpert(actor, seed).metrics().at("finished"), 1);
    EXPECT_LT(RunConstantAction(*actor.environment, seed, run_right).metrics().at("distance"), 100);
  }
}

}  // namespace
}  // namespace daggerfleet
