// Helpers for the tests of the built-in tasks.

#ifndef DAGGERFLEET_TESTS_WORKER_TASKS_TASK_TEST_UTIL_H_
#define DAGGERFLEET_TESTS_WORKER_TASKS_TASK_TEST_UTIL_H_

#include <string_view>

#include "absl/strings/str_cat.h"
#include "daggerfleet/worker/rollout/episode.h"
#include "daggerfleet/worker/tasks/registry.h"
#include "harness/test_util.h"

namespace daggerfleet {

// More than any task's default horizon.
inline constexpr int kMaxTestSteps = 10'000;

// `task_yaml` is the value of the config key `task`.
inline absl::StatusOr<Actor> MakeActorFromYaml(std::string_view task_yaml) {
  v1::Config config;
  CHECK_OK(MergeYaml(absl::StrCat("task: ", task_yaml), config));
  return MakeActor(config.task());
}

inline v1::EpisodeResult RunConstantAction(Environment& environment, int64_t seed,
                                           const Value& action) {
  return RunEpisode(environment, seed, kMaxTestSteps, [&](const Observation&) { return action; })
      .value();
}

// Also checks that every observation matches the environment's spaces.
inline v1::EpisodeResult RunExpert(const Actor& actor, int64_t seed) {
  const v1::Spaces spaces = actor.environment->spaces();
  const auto select_action = [&](const Observation& observation) {
    EXPECT_EQ(GetErrorMessage(CheckObservation(spaces, observation)), "");
    return actor.expert->Act(observation);
  };
  return RunEpisode(*actor.environment, seed, kMaxTestSteps, select_action).value();
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_WORKER_TASKS_TASK_TEST_UTIL_H_
