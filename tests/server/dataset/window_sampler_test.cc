#include "daggerfleet/server/dataset/window_sampler.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "daggerfleet/core/util/random.h"
#include "server/dataset/stored_run.h"

namespace daggerfleet {
namespace {

class WindowSamplerTest : public ::testing::Test {
 protected:
  absl::StatusOr<v1::Batch> SampleWindows(int rows, int past, int future, int shard = 0,
                                          int shards = 0) {
    CHECK_OK(sampler_.CatchUp(run_.snapshot()));
    v1::SampleRequest request;
    request.set_rows(rows);
    request.set_past(past);
    request.set_future(future);
    request.set_shard(shard);
    request.set_shards(shards);
    return sampler_.SampleWindows(request);
  }

  StoredRun run_;
  MemoryBudget budget_;
  WindowSampler sampler_{run_.store(), run_.definition(), budget_};
};

TEST_F(WindowSamplerTest, WindowsSpanBatchesAndUnlabelledRowsButNotEpisodes) {
  run_.AppendRows({{2, 0, false}, {1, 0, false}, {2, 1, false}, {1, 1, true}});
  run_.AppendRows({{1, 2, false}, {2, 2, false}, {1, 3, true}});
  const v1::Batch batch = SampleWindows(1, 3, 4, /*shard=*/0, /*shards=*/2).value();
  EXPECT_THAT(ReadColumn<float>(batch, "observation"), ElementsAre(100, 100, 101));
  EXPECT_THAT(ReadColumn<uint8_t>(batch, "past_valid"), ElementsAre(0, 1, 1));
  EXPECT_THAT(ReadColumn<float>(batch, "label"), ElementsAre(-101, -101, -103, -103));
  EXPECT_THAT(ReadColumn<uint8_t>(batch, "masked"), ElementsAre(0, 1, 0, 1));
}

TEST_F(WindowSamplerTest, ARetractedStepEndsAWindow) {
  run_.AppendRows({{1, 0, false}, {1, 1, false}, {1, 2, true}, {1, 3, false}});
  EXPECT_THAT(ReadColumn<float>(*SampleWindows(1, 3, 0), "observation"),
              ElementsAre(100, 101, 102));
  run_.RetractStep(1);
  const v1::Batch batch = SampleWindows(1, 3, 0).value();
  EXPECT_THAT(ReadColumn<float>(batch, "observation"), ElementsAre(102, 102, 102));
  EXPECT_THAT(ReadColumn<uint8_t>(batch, "past_valid"), ElementsAre(0, 0, 1));
}

TEST_F(WindowSamplerTest, ReadsOnlyTheFramesOfPastWindows) {
  run_.AppendRows({{1, 0, false}});
  run_.AppendRows({{1, 1, false}, {1, 2, false}});
  run_.AppendRows({{1, 3, true}, {1, 4, false}});
  for (const RowId id : {RowId{0, 0}, {1, 0}, {2, 1}}) run_.DamageFrame(id);
  EXPECT_THAT(ReadColumn<float>(*SampleWindows(1, 2, 8), "observation"), ElementsAre(102, 103));
  EXPECT_FALSE(run_.TakeDamageReports());
  // A damaged frame ends the window.
  EXPECT_THAT(ReadColumn<uint8_t>(*SampleWindows(1, 4, 0), "past_valid"), ElementsAre(0, 0, 1, 1));
  EXPECT_TRUE(run_.TakeDamageReports());
}

// The visible steps, keyed by their observations, and whether each is labelled.
using StepMap = std::map<int, bool>;

void ExpectWindowsMatchSteps(const v1::Batch& batch, int past, int future, const StepMap& steps) {
  const std::vector<float> observations = ReadColumn<float>(batch, "observation");
  const std::vector<float> labels = ReadColumn<float>(batch, "label");
  const std::vector<uint8_t> past_valid = ReadColumn<uint8_t>(batch, "past_valid");
  const std::vector<uint8_t> masked = ReadColumn<uint8_t>(batch, "masked");
  for (int row = 0; row < batch.rows(); ++row) {
    const auto anchor = static_cast<int>(observations[(row + 1) * past - 1]);
    int first = anchor;
    while (steps.contains(first - 1)) --first;
    for (int i = 0; i < past; ++i) {
      const int step = anchor - past + 1 + i;
      ASSERT_EQ(observations[row * past + i], std::max(step, first));
      ASSERT_EQ(past_valid[row * past + i] != 0, step >= first);
    }
    int last = anchor;
    while (steps.contains(last + 1)) ++last;
    int last_label = anchor;
    for (int i = 0; i < future; ++i) {
      const bool has_label = anchor + i <= last && steps.at(anchor + i);
      if (has_label) last_label = anchor + i;
      ASSERT_EQ(masked[row * future + i] == 0, has_label);
      ASSERT_EQ(labels[row * future + i], -last_label);
    }
  }
}

TEST_F(WindowSamplerTest, WindowsMatchAModelWhileInterleavedEpisodesGrow) {
  Random random(1);
  StepMap steps;
  std::map<int, int> step_counts;
  for (int round = 0; round < 40; ++round) {
    SCOPED_TRACE(round);
    std::vector<TestRow> rows(1 + random.UniformInt(6));
    for (TestRow& row : rows) {
      const auto episode = static_cast<int>(1 + random.UniformInt(3));
      row = {episode, step_counts[episode]++, /*labelled=*/random.Uniform() < 0.3};
      steps[100 * episode + row.step] = row.labelled;
    }
    run_.AppendRows(rows);
    if (round % 10 == 9) {
      run_.RetractStep(round / 2);
      std::erase_if(steps, [&](const auto& entry) { return entry.first % 100 == round / 2; });
    }
    if (round % 3 == 0) continue;
    const auto past = static_cast<int>(1 + random.UniformInt(2 + round / 6));
    const auto future = static_cast<int>(1 + random.UniformInt(2 + round / 4));
    ExpectWindowsMatchSteps(*SampleWindows(128, past, future), past, future, steps);
  }
}

TEST_F(WindowSamplerTest, ReturnsControlModesAndCurrentAttributes) {
  run_.AppendRows({{.episode = 7, .expert_in_control = true}});
  const v1::Batch batch = *SampleWindows(2, 3, 3);
  EXPECT_THAT(ReadColumn<uint8_t>(batch, "control_mode"), ElementsAre(1, 1));
  EXPECT_THAT(ReadColumn<int64_t>(batch, "episode"), ElementsAre(7, 7));
  EXPECT_THAT(ReadColumn<float>(batch, "weight"), ElementsAre(1, 1));
  EXPECT_EQ(batch.episodes_size(), 0);
  run_.UpdateEpisode(7, "task: 'lift'");
  const v1::Batch updated = *SampleWindows(2, 0, 0);
  ASSERT_EQ(updated.episodes_size(), 1);
  EXPECT_EQ(updated.episodes(0).episode(), 7);
  EXPECT_EQ(updated.episodes(0).task(), "lift");
}

TEST(WeightedWindowSamplerTest, SamplesByWeightWithinAShardAndReportsTheWeight) {
  StoredRun run(MakeTestRun("sampling: {weights: [{episodes: {ids: [1]}, weight: 9}]}"));
  run.AppendRows({{1, 0}, {2, 0}, {3, 0}, {4, 0}});
  MemoryBudget budget;
  WindowSampler sampler(run.store(), run.definition(), budget);
  CHECK_OK(sampler.CatchUp(run.snapshot()));
  const std::pair<std::string_view, double> cases[] = {{"rows: 4000", 9.0 / 12},
                                                       {"rows: 4000, shards: 2", 9.0 / 10},
                                                       {"rows: 4000, shards: 2, shard: 1", 0}};
  for (const auto& [text, expected_share] : cases) {
    SCOPED_TRACE(text);
    const v1::Batch batch = *sampler.SampleWindows(ParseMessage<v1::SampleRequest>(text));
    const int64_t count = std::ranges::count(ReadColumn<int64_t>(batch, "episode"), 1);
    EXPECT_NEAR(static_cast<double>(count) / 4000, expected_share, 0.03);
    EXPECT_EQ(std::ranges::count(ReadColumn<float>(batch, "weight"), 3.F), count);
  }
}

TEST_F(WindowSamplerTest, ShardsPartitionTheLabels) {
  EXPECT_EQ(SampleWindows(8, 0, 0)->rows(), 0);
  run_.AppendRows({{1, 0}, {1, 1, false}, {1, 2}, {1, 3}});
  const auto sample_shard = [&](int shard) {
    return std::set(std::from_range,
                    ReadColumn<float>(*SampleWindows(64, 0, 0, shard, 2), "observation"));
  };
  EXPECT_THAT(sample_shard(0), ElementsAre(100, 103));
  EXPECT_THAT(sample_shard(1), ElementsAre(102));
}

TEST_F(WindowSamplerTest, ActionScaleIsTheDeviationOfVisibleLabels) {
  run_.AppendRows({{1, 0}, {1, 1, false}, {1, 4}});
  ASSERT_TRUE(sampler_.CatchUp(run_.snapshot()).ok());
  EXPECT_EQ(sampler_.GetLabelCount(), 2);
  EXPECT_THAT(sampler_.ComputeActionScale(), ElementsAre(2));
  run_.RetractStep(4);
  ASSERT_TRUE(sampler_.CatchUp(run_.snapshot()).ok());
  EXPECT_EQ(sampler_.GetLabelCount(), 1);
  EXPECT_THAT(sampler_.ComputeActionScale(), ElementsAre(1));
}

TEST_F(WindowSamplerTest, RejectsFieldsOutOfRange) {
  EXPECT_EQ(GetErrorMessage(SampleWindows(0, 0, 0)), "rows: expected 1 or more, got 0");
  EXPECT_EQ(GetErrorMessage(SampleWindows(1, 0, 0, 2, 2)), "shard: expected 0 to 1, got 2");
  EXPECT_EQ(GetErrorMessage(SampleWindows(1, -1, 3)),
            "past and future: expected 0 to 1024, got -1 and 3");
}

}  // namespace
}  // namespace daggerfleet
