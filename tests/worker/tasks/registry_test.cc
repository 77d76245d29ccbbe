#include "daggerfleet/worker/tasks/registry.h"

#include "worker/tasks/task_test_util.h"

namespace daggerfleet {
namespace {

class TaskTest : public ::testing::TestWithParam<const char*> {
 protected:
  const Actor actor_ = MakeActorFromYaml(GetParam()).value();
};

TEST_P(TaskTest, ExpertNeverFails) {
  const bool is_rendered = actor_.environment->spaces().observation(0).shape_size() > 1;
  for (int seed = 0; seed < (is_rendered ? 2 : 30); ++seed) {
    SCOPED_TRACE(seed);
    const v1::EpisodeResult result = RunExpert(actor_, seed);
    EXPECT_FALSE(result.failed());
    EXPECT_LT(result.steps(), kMaxTestSteps);
  }
}

TEST_P(TaskTest, SeedDeterminesEpisode) {
  const double first_return = RunExpert(actor_, 1).total_reward();
  EXPECT_NE(RunExpert(actor_, 2).total_reward(), first_return);
  EXPECT_EQ(RunExpert(actor_, 1).total_reward(), first_return);
}

INSTANTIATE_TEST_SUITE_P(ContinuousControl, TaskTest,
                         ::testing::Values("road", "pendulum", "kart", "trail", "street"));

TEST(RegistryTest, RejectsInvalidSettings) {
  const struct {
    std::string_view yaml;
    std::string_view expected_error;
  } cases[] = {
      {"rode",
       "task: expected one of kart, ocr, pendulum, platformer, road, street, tightrope, trail, got "
       "'rode'"},
      {"{name: road, label_noise: 2}", "task.label_noise: expected 0 to 1, got 2"},
      {"{name: road, horizon: 0}", "task.horizon: expected 1 or more, got 0"},
      {"{name: road, reaction_steps: -1}", "task.reaction_steps: expected 0 or more, got -1"},
  };
  for (const auto& [yaml, expected_error] : cases) {
    EXPECT_EQ(GetErrorMessage(MakeActorFromYaml(yaml)), expected_error);
  }
}

TEST(RegistryTest, ReturnsReportHooksOnlyForTasksThatHaveThem) {
  EXPECT_NE(GetReportHooks("Road").create_report, nullptr);
  EXPECT_EQ(GetReportHooks("street").create_report, nullptr);
  EXPECT_NE(GetReportHooks("street").derive_figures, nullptr);
  EXPECT_EQ(GetReportHooks("pendulum").derive_figures, nullptr);
  EXPECT_TRUE(GetReportHooks("unknown").learning_curves.empty());
}

}  // namespace
}  // namespace daggerfleet
