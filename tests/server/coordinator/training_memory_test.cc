#include "daggerfleet/server/coordinator/training_memory.h"

#include <optional>

#include "daggerfleet/core/util/limits.h"
#include "harness/run_definition.h"

namespace daggerfleet {
namespace {

using Reservation = TrainingMemory::Reservation;

TEST(TrainingMemoryTest, TheLimitFollowsTheFlagWithinTheContainersMemory) {
  const struct {
    int64_t flag_mib;
    int64_t available_mib;
    int64_t expected_mib;
  } cases[] = {{1024, 16384, 1024}, {1, 16384, 512}, {1024, 2048, 674}, {4096, 2048, 512}};
  for (const auto& [flag_mib, available_mib, expected_mib] : cases)
    EXPECT_EQ(ComputeTrainingMemoryLimit(flag_mib * kMiB, available_mib * kMiB),
              expected_mib * kMiB);
}

TEST(TrainingMemoryTest, ALaterRequestGoesFirstOnlyIfItLeavesRoomForEarlierOnes) {
  TrainingMemory memory(100 * kMiB);
  std::optional<Reservation> holder(std::in_place, memory, "holder", 40 * kMiB);
  EXPECT_TRUE(holder->TryAcquire().ok());
  EXPECT_FALSE(memory.HasWaitingRequest());
  Reservation large(memory, "large", 70 * kMiB);
  Reservation medium(memory, "medium", 50 * kMiB);
  Reservation small(memory, "small", 30 * kMiB);
  EXPECT_THAT(GetErrorMessage(large.TryAcquire()),
              HasSubstr("run 'large' is waiting for 70 MiB of the server's 100 MiB"));
  EXPECT_FALSE(medium.TryAcquire().ok());
  EXPECT_TRUE(small.TryAcquire().ok());
  EXPECT_TRUE(memory.HasWaitingRequest());
  holder.reset();
  EXPECT_TRUE(large.TryAcquire().ok());
}

TEST(TrainingMemoryTest, TheDefaultModelFitsTheSmallestLimitWithLargeFrames) {
  const TrainingMemory memory(ComputeTrainingMemoryLimit(0, INT64_MAX));
  for (const std::vector<int64_t>& shape : {std::vector<int64_t>{720, 1280, 3}, {2160, 3840, 3}}) {
    const v1::Spaces spaces = MakeSpaces(Box(shape, 0, 255, "uint8"), Box({-1., 0.}, {1., 1.}));
    for (const std::string_view yaml : {"", "method: ensemble", "model: trail", "model: ridge"})
      EXPECT_EQ(GetErrorMessage(memory.CheckRunFits(MakeRunDefinition(yaml, spaces))), "") << yaml;
  }
}

TEST(TrainingMemoryTest, ALearnerUsesFewerThreadsIfItsBatchesDoNotAllFit) {
  const v1::Spaces spaces = MakeSpaces(Box({64, 64, 3}, 0, 255, "uint8"), Box({1}, -1, 1));
  const store::RunDefinition run =
      MakeRunDefinition("learner: {batch_size: 1024, threads: 5}", spaces);
  const LearnerAllocation unlimited = TrainingMemory().PlanLearner(run).value();
  EXPECT_EQ(unlimited.max_threads, 0);
  EXPECT_EQ(TrainingMemory(unlimited.bytes - 1).PlanLearner(run).value().max_threads, 4);
  EXPECT_THAT(GetErrorMessage(TrainingMemory(unlimited.bytes / 6).PlanLearner(run)),
              HasSubstr("reduce learner.batch_size"));
}

}  // namespace
}  // namespace daggerfleet
