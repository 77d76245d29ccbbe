#include "daggerfleet/worker/rollout/episode.h"

#include <cmath>

#include "harness/test_util.h"
#include "worker/rollout/fake_actor.h"

namespace daggerfleet {
namespace {

Value SelectZeroAction(const Observation& /*observation*/) { return Value{0.F}; }

TEST(EpisodeTest, AccumulatesTheResult) {
  FakeEnvironment environment;
  environment.on_step = [&](Outcome& outcome) { outcome.failed = environment.actions.size() >= 2; };
  const v1::EpisodeResult result = RunEpisode(environment, 9, 100, SelectZeroAction).value();
  EXPECT_EQ(result.seed(), 9);
  EXPECT_EQ(result.steps(), 3);
  EXPECT_EQ(result.total_reward(), 3);
  EXPECT_TRUE(result.failed());
  EXPECT_EQ(result.first_failure(), 1);
}

TEST(EpisodeTest, WeightsOnlyStepAveragedMetrics) {
  FakeEnvironment environment;
  for (const int max_steps : {2, 3}) {  // Cut short, and terminated.
    const v1::EpisodeResult result =
        RunEpisode(environment, 0, max_steps, SelectZeroAction).value();
    EXPECT_EQ(result.metrics().size(), 2);
    ASSERT_EQ(result.metric_weights().size(), 1);
    EXPECT_EQ(result.metric_weights().at("mean"), max_steps);
  }
}

TEST(EpisodeTest, StepReturnsTheObservationFromBeforeTheAction) {
  FakeEnvironment environment;
  Episode episode = Episode::Start(environment, 0).value();
  EXPECT_EQ(episode.previous_action(), nullptr);
  EXPECT_EQ(episode.Step(Value{1.F}).value().observation[0].As<float>()[0], 0);
  EXPECT_EQ(episode.observation()[0].As<float>()[0], 1);
}

TEST(EpisodeTest, SucceedsIfAnyStepDid) {
  FakeEnvironment environment;
  EXPECT_FALSE(RunEpisode(environment, 0, 0, SelectZeroAction)->has_success());
  environment.on_step = [&](Outcome& outcome) {
    outcome.success = environment.actions.size() == 5;
  };
  EXPECT_TRUE(RunEpisode(environment, 0, 0, SelectZeroAction)->success());
  const v1::EpisodeResult result = RunEpisode(environment, 0, 0, SelectZeroAction).value();
  EXPECT_TRUE(result.has_success());
  EXPECT_FALSE(result.success());
}

TEST(EpisodeTest, RejectsNanReward) {
  FakeEnvironment environment;
  environment.on_step = [](Outcome& outcome) { outcome.reward = NAN; };
  EXPECT_THAT(GetErrorMessage(RunEpisode(environment, 0, 1, SelectZeroAction)),
              HasSubstr("reward: expected a finite number"));
}

}  // namespace
}  // namespace daggerfleet
