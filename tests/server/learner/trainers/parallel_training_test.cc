#include "daggerfleet/server/learner/trainers/parallel_training.h"

#include <atomic>
#include <stdexcept>
#include <vector>

#include "gmock/gmock.h"

namespace daggerfleet {
namespace {

TEST(ParallelTrainingTest, RunsEachMembersStepsInOrder) {
  std::vector<std::vector<int64_t>> steps_by_member(5);
  std::atomic<int> thread_count = 0;
  TrainMembersInParallel(
      {.member_count = 5, .step_count = 7, .thread_count = 3, .steps_per_slice = 2}, {},
      [&]() -> StepFunction {
        ++thread_count;
        return [&](int64_t member, int64_t step) { steps_by_member[member].push_back(step); };
      });
  EXPECT_EQ(thread_count, 3);
  EXPECT_THAT(steps_by_member, ::testing::Each(::testing::ElementsAre(0, 1, 2, 3, 4, 5, 6)));
}

TEST(ParallelTrainingTest, StopsAtTheEndOfTheCurrentSlice) {
  std::stop_source stop;
  int step_count = 0;
  TrainMembersInParallel(
      {.member_count = 2, .step_count = 100, .thread_count = 1, .steps_per_slice = 4},
      stop.get_token(), [&]() -> StepFunction {
        return [&](int64_t /*member*/, int64_t /*step*/) {
          ++step_count;
          stop.request_stop();
        };
      });
  EXPECT_EQ(step_count, 4);
}

TEST(ParallelTrainingTest, AllMembersEndAtTheSameStepAfterTheDeadline) {
  std::vector<int64_t> step_counts(5);
  const int64_t step_count = TrainMembersInParallel({.member_count = 5,
                                                     .step_count = 100,
                                                     .thread_count = 2,
                                                     .steps_per_slice = 4,
                                                     .deadline = absl::InfinitePast()},
                                                    {}, [&]() -> StepFunction {
                                                      return [&](int64_t member, int64_t /*step*/) {
                                                        ++step_counts[member];
                                                      };
                                                    });
  EXPECT_EQ(step_count, 4);
  EXPECT_THAT(step_counts, ::testing::Each(4));
}

TEST(ParallelTrainingTest, RethrowsAStepsException) {
  const auto create_step_function = []() -> StepFunction {
    return [](int64_t member, int64_t /*step*/) {
      if (member == 1) throw std::runtime_error("step failed");
    };
  };
  EXPECT_THROW(TrainMembersInParallel({.member_count = 3, .step_count = 9, .thread_count = 2}, {},
                                      create_step_function),
               std::runtime_error);
}

}  // namespace
}  // namespace daggerfleet
