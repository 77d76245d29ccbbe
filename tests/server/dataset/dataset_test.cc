#include "daggerfleet/server/dataset/dataset.h"

#include <cerrno>
#include <map>
#include <system_error>

#include "server/dataset/stored_run.h"

namespace daggerfleet {
namespace {

using ::testing::DoubleEq;
using ::testing::IsEmpty;

struct RecordingConsumer final : RowConsumer {
  void ClearRows() override {
    ++clear_count;
    observations.clear();
    ids.clear();
  }
  void ConsumeRows(const v1::Batch& batch, std::span<const RowId> row_ids) override {
    if (throws) throw std::system_error(ENOSPC, std::generic_category(), "scratch file");
    const std::vector<float> values = ReadColumn<float>(batch, "observation");
    ASSERT_EQ(values.size(), row_ids.size());
    observations.append_range(values);
    for (size_t i = 0; i < row_ids.size(); ++i) ids[values[i]] = row_ids[i];
  }
  void SetWeights(const LabelWeights& label_weights) override {
    weights.clear();
    for (int64_t i = 0; i < std::ssize(observations); ++i) {
      weights.push_back(label_weights.GetWeight(i));
    }
  }

  bool throws = false;
  int clear_count = 0;
  std::vector<float> observations;
  std::vector<double> weights;
  std::map<float, RowId> ids;  // By observation.
};

// A run, and a dataset that follows it.
struct FollowedRun : StoredRun {
  explicit FollowedRun(std::string_view yaml = "") : StoredRun(MakeTestRun(yaml)) {}

  // Returns the observations that the consumer then holds.
  const std::vector<float>& CatchUp() {
    EXPECT_EQ(GetErrorMessage(dataset.CatchUp(snapshot())), "");
    EXPECT_EQ(dataset.label_count(), std::ssize(consumer.observations));
    return consumer.observations;
  }

  RecordingConsumer consumer;
  Dataset dataset{store(), definition(), {&consumer}};
};

TEST(DatasetTest, DeliversEachLabelOnceAndStopsAtTheSnapshot) {
  FollowedRun run;
  run.AppendRows({{1, 0}, {1, 1, /*labelled=*/false}});
  const DatasetSnapshot first_snapshot = run.snapshot();
  run.AppendRows({{1, 2}});
  ASSERT_TRUE(run.dataset.CatchUp(first_snapshot).ok());
  EXPECT_THAT(run.consumer.observations, ElementsAre(100));

  run.CatchUp();
  ASSERT_TRUE(run.dataset.CatchUp(first_snapshot).ok());
  EXPECT_THAT(run.consumer.observations, ElementsAre(100, 102));
  EXPECT_EQ(run.consumer.clear_count, 0);
}

TEST(DatasetTest, RemovesRetractedAndDiscardedLabelsAndKeepsRowIds) {
  FollowedRun run;
  run.AppendRows({{1, 0}, {1, 1}, {1, 2}});
  run.AppendRows({{2, 0}});
  run.CatchUp();
  run.DiscardEpisode(2);
  EXPECT_THAT(run.CatchUp(), ElementsAre(100, 101, 102));
  run.RetractStep(1);
  EXPECT_THAT(run.CatchUp(), ElementsAre(100, 102));
  EXPECT_EQ(run.consumer.ids, (std::map<float, RowId>{{100, {0, 0}}, {102, {0, 2}}}));
  run.UndoRetractions();
  EXPECT_THAT(run.CatchUp(), ElementsAre(100, 101, 102));
}

TEST(DatasetTest, ChangesThatRemoveNoDeliveredLabelRebuildNothing) {
  FollowedRun run("sampling: {episodes: {exclude_tags: [bad]}}");
  run.AppendRows({{1, 0}, {1, 1, /*labelled=*/false}, {2, 0, /*labelled=*/false}, {3, 0}});
  run.UpdateEpisode(3, "tags: {names: ['bad']}");
  run.CatchUp();
  run.DiscardEpisode(2);
  run.DiscardEpisode(3);
  run.AppendRows({{4, 0}});
  run.DiscardEpisode(4);
  run.UpdateEpisode(1, "success: false, task: 'lift'");
  run.CatchUp();
  run.RetractStep(1);
  EXPECT_THAT(run.CatchUp(), ElementsAre(100));
  EXPECT_EQ(run.consumer.clear_count, 0);
}

TEST(DatasetTest, ReadsOnlyTheBatchesAndFramesOfLabels) {
  FollowedRun run("{method: hg, sampling: {episodes: {ids: [1]}}}");
  run.AppendRows({{1, 0, /*labelled=*/false}});
  run.AppendRows({{1, 1, /*labelled=*/false}, {1, 2}, {2, 0}});
  run.DamageBatch(0);
  run.DamageFrame({1, 0});
  run.DamageFrame({1, 2});
  EXPECT_THAT(run.CatchUp(), ElementsAre(102));
  EXPECT_FALSE(run.TakeDamageReports());
}

TEST(DatasetTest, SkipsAndReportsDamagedLabels) {
  FollowedRun run;
  for (const int episode : {1, 2, 3}) run.AppendRows({{episode, 0}});
  run.DamageBatch(0);
  run.DamageFrame({1, 0});
  EXPECT_THAT(run.CatchUp(), ElementsAre(300));
  EXPECT_TRUE(run.TakeDamageReports());
}

TEST(DatasetTest, TheFilterFollowsOutcomesThatArriveOrChangeLater) {
  FollowedRun run("sampling: {episodes: {success: true}}");
  run.AppendRows({{1, 0}, {2, 0}});
  run.AppendRows({{1, 1}, {2, 1}});
  EXPECT_THAT(run.CatchUp(), IsEmpty());
  run.AppendRows({{2, 2}});
  run.UpdateEpisode(2, "success: true");
  EXPECT_THAT(run.CatchUp(), ElementsAre(200, 201, 202));
  run.UpdateEpisode(1, "success: true");
  EXPECT_THAT(run.CatchUp(), ElementsAre(200, 201, 202, 100, 101));
  EXPECT_EQ(run.consumer.clear_count, 0);
  run.UpdateEpisode(2, "success: false");
  EXPECT_THAT(run.CatchUp(), ElementsAre(100, 101));
}

TEST(DatasetTest, WeightsFollowOutcomesAndFailedStepsWithoutARebuild) {
  FollowedRun run(R"(sampling: {weights: [{episodes: {success: true}, weight: 3},
                                          {episodes: {failed: true}, weight: 3}]})");
  run.AppendRows({{1, 0}, {2, 0}});
  run.CatchUp();
  EXPECT_THAT(run.consumer.weights, ElementsAre(1, 1));
  run.UpdateEpisode(2, "success: true");
  run.CatchUp();
  EXPECT_THAT(run.consumer.weights, ElementsAre(0.5, 1.5));
  run.AppendRows({{.episode = 1, .step = 1, .labelled = false, .failed = true}});
  run.CatchUp();
  EXPECT_THAT(run.consumer.weights, ElementsAre(1, 1));
  EXPECT_EQ(run.consumer.clear_count, 0);
}

TEST(DatasetTest, OnlyExpertStepsAfterAPolicyStepAreCorrections) {
  FollowedRun run("method: hg");
  run.AppendRows({{.episode = 1, .step = 0, .expert_in_control = true},
                  {.episode = 2, .labelled = false, .control_mode = ControlMode::kStandby},
                  {.episode = 2, .step = 1, .expert_in_control = true}});
  run.CatchUp();
  run.AppendRows({{.episode = 1, .step = 1}});  // Labelled while the policy was in control.
  run.AppendRows({{.episode = 1, .step = 2, .expert_in_control = true}});
  EXPECT_THAT(run.CatchUp(), ElementsAre(100, 201, 101, 102));
  const auto other_weight = DoubleEq(2.0 / 3);
  EXPECT_THAT(run.consumer.weights, ElementsAre(other_weight, other_weight, other_weight, 2));
}

TEST(DatasetTest, StartsOverAfterAnError) {
  FollowedRun run;
  run.AppendRows({{1, 0}});
  run.CatchUp();
  run.AppendRows({{1, 1}});
  run.consumer.throws = true;
  EXPECT_EQ(run.dataset.CatchUp(run.snapshot()).code(), absl::StatusCode::kUnavailable);
  run.consumer.throws = false;
  EXPECT_THAT(run.CatchUp(), ElementsAre(100, 101));
}

TEST(DatasetTest, ReportsCancellationAndDeletion) {
  FollowedRun run;
  run.AppendRows({{1, 0}});
  std::stop_source stop;
  stop.request_stop();
  EXPECT_EQ(run.dataset.CatchUp(run.snapshot(), stop.get_token()).code(),
            absl::StatusCode::kCancelled);
  run.DeleteRun();
  EXPECT_EQ(run.dataset.CatchUp(run.snapshot()).code(), absl::StatusCode::kNotFound);
}

TEST(DatasetTest, ReadsASyncRunInAssignmentOrder) {
  const struct {
    std::string_view yaml;
    std::vector<float> expected;
  } cases[] = {{"sync: true", {100, 101, 200, 900, 300}},
               {"sync: false", {200, 100, 900, 300, 101}}};
  for (const auto& [yaml, expected] : cases) {
    SCOPED_TRACE(yaml);
    FollowedRun run(yaml);
    run.AppendRows({{2, 0}}, /*assignment=*/2);
    run.AppendRows({{1, 0}}, /*assignment=*/1);
    run.AppendRows({{9, 0}});
    run.AppendRows({{3, 0}}, /*assignment=*/3);
    run.AppendRows({{1, 1}}, /*assignment=*/1);
    EXPECT_EQ(run.CatchUp(), expected);
    EXPECT_EQ(run.consumer.ids.at(101), (RowId{4, 0}));
  }
}

}  // namespace
}  // namespace daggerfleet
