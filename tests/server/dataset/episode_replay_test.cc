#include "daggerfleet/server/dataset/episode_replay.h"

#include "server/dataset/stored_run.h"

namespace daggerfleet {
namespace {

class EpisodeReplayTest : public ::testing::Test {
 protected:
  absl::StatusOr<v1::View> ReadStep(int64_t episode_id, int64_t offset) {
    return ReadStepView(run_.OpenDataset(), run_.definition().spaces(), episode_id, offset);
  }

  StoredRun run_;
};

TEST_F(EpisodeReplayTest, TimelinesAndStepsSkipHiddenRowsAndOtherEpisodes) {
  run_.AppendRows({{.episode = 1, .step = 0, .doubt = 1},
                   {.episode = 2, .step = 0, .doubt = 9},
                   {.episode = 1, .step = 1, .doubt = 2},
                   {.episode = 1, .step = 2, .doubt = 3}});
  run_.AppendRows({{.episode = 1, .step = 3, .expert_in_control = true, .doubt = 4}});
  run_.RetractStep(1);
  const v1::Timeline timeline = ReadTimeline(run_.OpenDataset(), 1).value();
  EXPECT_THAT(timeline.doubts(), ElementsAre(1, 3, 4));
  EXPECT_THAT(timeline.expert_in_control(), ElementsAre(false, false, true));
  EXPECT_EQ(ReadStep(1, 1)->doubt(), 3);
  EXPECT_EQ(ReadStep(1, 2)->driver(), v1::View::EXPERT);
  EXPECT_EQ(GetErrorMessage(ReadStep(1, 3)), "episode 1 has no row 3; expected 0 to 2");
  EXPECT_EQ(GetErrorMessage(ReadTimeline(run_.OpenDataset(), 5)), "the dataset has no episode 5");
}

TEST_F(EpisodeReplayTest, FindsStepsOfSpansThatShareABatch) {
  std::vector<TestRow> rows(200);
  for (int step = 0; step < std::ssize(rows); ++step) rows[step].step = step;
  run_.AppendRows(rows);
  for (const int step : {0, 63, 64, 130, 199}) {
    EXPECT_THAT(ReadStep(0, step)->observation(), ElementsAre(step));
  }
  EXPECT_EQ(ReadTimeline(run_.OpenDataset(), 0)->doubts_size(), 200);
}

TEST_F(EpisodeReplayTest, DamageAffectsOnlyTheDamagedSteps) {
  run_.AppendRows({{1, 0}, {1, 1}});
  run_.AppendRows({{1, 2}});
  run_.DamageFrame({0, 0});
  EXPECT_EQ(ReadTimeline(run_.OpenDataset(), 1)->doubts_size(), 3);
  EXPECT_THAT(ReadStep(1, 1)->observation(), ElementsAre(101));
  EXPECT_FALSE(run_.TakeDamageReports());

  run_.DamageBatch(1);
  EXPECT_EQ(ReadStep(1, 0).status().code(), absl::StatusCode::kDataLoss);
  EXPECT_EQ(GetErrorMessage(ReadStep(1, 2)), "row 2 of episode 1 is in a damaged batch");
  EXPECT_EQ(ReadTimeline(run_.OpenDataset(), 1)->doubts_size(), 2);
  EXPECT_TRUE(run_.TakeDamageReports());
}

}  // namespace
}  // namespace daggerfleet
