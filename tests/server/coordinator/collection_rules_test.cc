#include "daggerfleet/server/coordinator/collection_rules.h"

#include "harness/run_definition.h"

namespace daggerfleet {

namespace {

TEST(CollectionRulesTest, BetaFollowsItsSchedule) {
  const struct {
    std::string_view yaml;
    int64_t round;
    double expected;
  } cases[] = {
      {"", 0, 1},
      {"", 1, 0},
      {"method: bc", 9, 1},
      {"beta: exponential", 2, 0.7225},
      {"beta: {schedule: linear, rounds: 4}", 3, 0.25},
      {"beta: {schedule: linear, rounds: 4}", 5, 0},
  };
  for (const auto& [yaml, round, expected] : cases) {
    EXPECT_DOUBLE_EQ(ComputeBeta(MakeRunDefinition(yaml).config(), round), expected) << yaml;
  }
}

TEST(CollectionRulesTest, RoundFollowsTheLabelCount) {
  const v1::Config config = MakeRunDefinition("rounds: {first_labels: 100, labels: 10}").config();
  EXPECT_EQ(ComputeRound(config, 99), 0);
  EXPECT_EQ(ComputeRound(config, 100), 1);
  EXPECT_EQ(ComputeRound(config, 110), 2);
}

TEST(CollectionRulesTest, SecondRoundWaitsForAVersionTrainedOnTheFirst) {
  const v1::Config config = MakeRunDefinition("rounds: {first_labels: 100, labels: 2000}").config();
  store::RunState state;
  state.mutable_status()->set_labels(100);
  state.set_trained_labels(99);
  EXPECT_EQ(ComputeStalenessLimit(config, state), 0);
  state.set_trained_labels(100);
  EXPECT_EQ(ComputeStalenessLimit(config, state), 4000);
}

TEST(CollectionRulesTest, OfflineLabelsAreAShareOfTheRemainingBudget) {
  const struct {
    std::string_view yaml;
    int64_t worker_count;
    std::optional<int64_t> expected;
  } cases[] = {
      {"{method: hg, labels: 115}", 0, 15},   {"{method: hg, labels: 115}", 2, 7},
      {"{method: hg, labels: 1100}", 1, 960}, {"{method: hg, labels: 50}", 1, 0},
      {"{method: hg}", 1, std::nullopt},      {"{labels: 115}", 1, std::nullopt},
  };
  v1::RunStatus status;
  status.set_labels(100);
  for (const auto& [yaml, worker_count, expected] : cases) {
    EXPECT_EQ(ComputeOfflineLabels(MakeRunDefinition(yaml).config(), status, worker_count),
              expected)
        << yaml;
  }
}

}  // namespace

}  // namespace daggerfleet
