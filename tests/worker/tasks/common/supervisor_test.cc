#include "daggerfleet/worker/tasks/common/supervisor.h"

#include <cmath>

#include "daggerfleet/worker/tasks/road/environment.h"
#include "worker/tasks/task_test_util.h"

namespace daggerfleet {
namespace {

TEST(SupervisorTest, TakesOverAfterReactionDelayAndReleasesAfterAgreement) {
  const Actor actor = MakeActorFromYaml("road").value();
  const Observation observation = actor.environment->Reset(0);
  const float lateral_offset = observation[0].As<float>()[RoadEnvironment::kLateralOffset];
  const Value unsafe_action{std::copysign(0.5F, lateral_offset), 5.F};
  const Value expert_action = actor.expert->Act(observation);
  std::string controllers;  // For each step, 'E' for the expert or '.' for the novice.
  for (int step = 0; step < 20; ++step) {
    const Value& proposal = step >= 2 && step < 7 ? unsafe_action : expert_action;
    controllers += actor.expert->Supervise(observation, proposal) ? 'E' : '.';
  }
  EXPECT_EQ(controllers, ".....EEEEEEEEEEEE...");
}

TEST(SupervisorTest, AddsLabelNoiseOnlyWhileNoviceIsInControl) {
  const Actor actor = MakeActorFromYaml("{name: road, label_noise: 0.1}").value();
  const Observation observation = actor.environment->Reset(0);
  constexpr int kSampleCount = 1000;
  double sum_of_squares = 0;
  for (int i = 0; i < kSampleCount; ++i) {
    sum_of_squares += std::pow(actor.expert->Advise(observation).As<float>()[0], 2);
    ASSERT_EQ(actor.expert->Act(observation).As<float>()[0], 0);
  }
  EXPECT_NEAR(std::sqrt(sum_of_squares / kSampleCount), 0.1, 0.01);
}

}  // namespace
}  // namespace daggerfleet
