#include "daggerfleet/worker/rollout/collector.h"

#include <stdexcept>

#include "harness/test_util.h"
#include "worker/rollout/fake_actor.h"

namespace daggerfleet {
namespace {

using ::testing::ElementsAre;

class CollectorTest : public ::testing::Test {
 protected:
  CollectorTest() {
    for (Actor& actor : actors_) {
      auto environment = std::make_unique<FakeEnvironment>();
      environments_.push_back(environment.get());
      actor = {std::move(environment), std::make_unique<ConstantExpert>()};
    }
  }

  std::vector<Actor> actors_{2};
  std::vector<FakeEnvironment*> environments_;
  Collector collector_{actors_, FakeEnvironment().spaces(), /*first_seed=*/100};
};

TEST_F(CollectorTest, ExpertLabelsEveryStepWithoutPolicy) {
  for (int step = 0; step < 4; ++step) {
    ASSERT_EQ(GetErrorMessage(collector_.StepEnvironments(2, {}, std::nullopt)), "");
  }
  const v1::Batch batch = collector_.TakeBatch();
  EXPECT_EQ(batch.rows(), 8);
  EXPECT_EQ(batch.expert_calls(), 8);
  EXPECT_EQ(batch.results_size(), 2);
  EXPECT_THAT(environments_[0]->seeds, ElementsAre(100, 102));
  EXPECT_THAT(environments_[1]->seeds, ElementsAre(101, 103));
  EXPECT_EQ(collector_.TakeBatch().expert_calls(), 0);
}

TEST_F(CollectorTest, KeepsTheLabelWhenTheEnvironmentThrows) {
  environments_[0]->on_step = [](Outcome&) { throw std::runtime_error("motor fault"); };
  const absl::Status status = collector_.StepEnvironments(2, {}, std::nullopt);
  EXPECT_EQ(status.code(), absl::StatusCode::kAborted);
  EXPECT_THAT(GetErrorMessage(status), HasSubstr("motor fault"));
  const v1::Batch batch = collector_.TakeBatch();
  EXPECT_EQ(CountLabels(batch), 1);
  EXPECT_TRUE(FlagColumn(batch, "truncated")[0]);
}

TEST_F(CollectorTest, EndsAnEpisodeAtItsFirstSuccessAndRecordsItsAttributes) {
  FakeEnvironment& environment = *environments_[0];
  environment.task = "lift";
  environment.tags = {"night"};
  environment.on_step = [&](Outcome& outcome) {
    outcome.success = environment.actions.size() == 2;
  };
  collector_.set_episode_limits({.stop_on_success = true});
  for (int step = 0; step < 2; ++step) {
    ASSERT_EQ(GetErrorMessage(collector_.StepEnvironments(1, {}, std::nullopt)), "");
  }
  const v1::Batch batch = collector_.TakeBatch();
  EXPECT_TRUE(FlagColumn(batch, "truncated")[1]);
  ASSERT_EQ(batch.results_size(), 1);
  EXPECT_TRUE(batch.results(0).success());
  EXPECT_EQ(batch.results(0).task(), "lift");
  ASSERT_EQ(batch.episodes_size(), 1);
  EXPECT_TRUE(batch.episodes(0).success());
  EXPECT_EQ(batch.episodes(0).task(), "lift");
  EXPECT_THAT(batch.episodes(0).tags().names(), ElementsAre("night"));
}

TEST_F(CollectorTest, StopsARobotWhoseEpisodeReachedItsStepLimit) {
  collector_.set_episode_limits({.max_steps = 1});
  ASSERT_EQ(GetErrorMessage(collector_.StepEnvironments(1, {}, std::nullopt)), "");
  for (int i = 0; i < 2; ++i) {
    ASSERT_EQ(GetErrorMessage(collector_.StopEnvironments(Value{-1.F})), "");
  }
  EXPECT_THAT(environments_[0]->actions, ElementsAre(0.5F, -1.F));
  EXPECT_EQ(collector_.TakeBatch().rows(), 1);
}

TEST_F(CollectorTest, StopsEachActiveEnvironmentOnce) {
  ASSERT_EQ(GetErrorMessage(collector_.StepEnvironments(1, {}, std::nullopt)), "");
  for (int i = 0; i < 2; ++i) {
    ASSERT_EQ(GetErrorMessage(collector_.StopEnvironments(Value{-1.F})), "");
  }
  EXPECT_THAT(environments_[0]->actions, ElementsAre(0.5F, -1.F));
  EXPECT_THAT(environments_[1]->actions, ElementsAre());
  const v1::Batch batch = collector_.TakeBatch();
  EXPECT_EQ(batch.expert_calls(), 1);
  EXPECT_EQ(ControlModeColumn(batch)[1], ControlMode::kSafetyStop);
}

}  // namespace
}  // namespace daggerfleet
