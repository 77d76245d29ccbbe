#include "daggerfleet/server/dataset/dataset_browser.h"

#include <utility>

#include "daggerfleet/server/dataset/episode_replay.h"
#include "server/dataset/stored_run.h"

namespace daggerfleet {
namespace {

class DatasetBrowserTest : public ::testing::Test {
 protected:
  void CatchUp() { CHECK_OK(browser_.CatchUp(run_.snapshot())); }
  v1::Curves GetCurves() {
    CatchUp();
    return browser_.GetCurves().value();
  }
  absl::StatusOr<v1::ListEpisodesResponse> ListEpisodes(std::string_view text) {
    CatchUp();
    return browser_.ListEpisodes(ParseMessage<v1::ListEpisodesRequest>(text));
  }

  StoredRun run_;
  DatasetBrowser browser_{run_.store(), run_.definition()};
};

TEST_F(DatasetBrowserTest, ListsPagesNewestFirst) {
  std::vector<TestRow> rows;
  rows.reserve(30);
  for (int id = 0; id < 30; ++id) rows.push_back({.episode = id, .failed = id % 10 == 0});
  run_.AppendRows(rows);
  EXPECT_EQ(ListEpisodes("")->total(), 30);
  EXPECT_EQ(ListEpisodes("")->episodes_size(), 25);
  EXPECT_EQ(ListEpisodes("")->episodes(0).episode(), 29);
  EXPECT_EQ(ListEpisodes("limit: 28")->episodes_size(), 28);
  EXPECT_EQ(ListEpisodes("offset: 99")->episodes_size(), 0);
  const v1::ListEpisodesResponse failed = *ListEpisodes("filter: {failed: true}, offset: 1");
  EXPECT_EQ(failed.total(), 3);
  EXPECT_EQ(failed.episodes(0).episode(), 10);
}

TEST_F(DatasetBrowserTest, ScoresAllMatchingEpisodesOverallAndByTask) {
  run_.AppendRows({{1, 0}, {2, 0}, {3, 0}, {4, 0}, {.episode = 4, .step = 1, .terminated = true}});
  run_.UpdateEpisode(1, "task: 'lift', success: true");
  run_.UpdateEpisode(2, "task: 'lift', success: false");
  run_.UpdateEpisode(3, "task: 'push'");
  run_.UpdateEpisode(4, "task: 'push', success: true, tags: {names: ['slip']}");
  const v1::ListEpisodesResponse response = *ListEpisodes("limit: 1");
  EXPECT_DOUBLE_EQ(response.score().success_rate(), 2.0 / 3);
  EXPECT_EQ(response.score().mean_return(), 1.25);
  EXPECT_EQ(response.score().by_task().at("lift").success_rate(), 0.5);
  EXPECT_EQ(response.score().by_task().at("push").success_rate(), 1);
  const v1::EpisodeSummary& summary = response.episodes(0);
  EXPECT_TRUE(summary.success() && summary.ended());
  EXPECT_EQ(summary.task(), "push");
  EXPECT_THAT(summary.tags(), ElementsAre("slip"));

  run_.UpdateEpisode(2, "success: true");
  EXPECT_EQ(ListEpisodes("limit: 1")->score().success_rate(), 1);
  EXPECT_EQ(ListEpisodes("filter: {task: 'lift'}")->score().episodes(), 2);
}

TEST_F(DatasetBrowserTest, RejectsInvalidListRequests) {
  run_.AppendRows({{1, 0}});
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"limit: 10001", "limit: expected 0 to 10000, got 10001"},
      {"offset: -1", "offset: expected 0 or more, got -1"},
      {"filter: {ids: [1, 5]}", "the dataset has no episode 5"},
      {"filter: {tags: ['']}", "tags: expected 1 to 128 bytes for each tag, got 0"}};
  for (const auto& [text, expected] : cases)
    EXPECT_EQ(GetErrorMessage(ListEpisodes(text)), expected);
}

TEST_F(DatasetBrowserTest, LargeCurvesReadNoBatchAndFollowDiscardsAndOutcomes) {
  constexpr int kEpisodeLength = 1000;
  for (int episode = 0; episode < 6; ++episode) {
    std::vector<TestRow> rows(kEpisodeLength);
    for (int step = 0; step < kEpisodeLength; ++step) {
      rows[step] = {episode, step, step % 10 == 0, /*terminated=*/step == kEpisodeLength - 1};
    }
    run_.AppendRows(rows);
    run_.DamageBatch(episode);
  }
  EXPECT_FALSE(GetCurves().points().rbegin()->has_success_rate());
  run_.DiscardEpisode(5);
  run_.UpdateEpisode(4, "success: true");
  const v1::Curves curves = GetCurves();
  EXPECT_THAT(curves.points_size(), ::testing::AllOf(::testing::Ge(64), ::testing::Le(256)));
  const v1::Curves::Point& last = *curves.points().rbegin();
  EXPECT_EQ(last.steps(), 5000);
  EXPECT_EQ(last.labels(), 500);
  EXPECT_EQ(last.training_return(), kEpisodeLength);
  EXPECT_EQ(last.success_rate(), 1);
  EXPECT_FALSE(run_.TakeDamageReports());
}

TEST_F(DatasetBrowserTest, CurvesMergeBucketsAndReportReturns) {
  std::vector<TestRow> rows;
  rows.reserve(300);
  for (int step = 0; step < 300; ++step) {
    rows.push_back({.step = step, .terminated = step == 299, .expert_in_control = step % 2 == 0});
  }
  run_.AppendRows(rows);
  const v1::Curves curves = GetCurves();
  ASSERT_EQ(curves.points_size(), 150);
  EXPECT_EQ(curves.points(0).steps(), 2);
  EXPECT_EQ(curves.points(0).intervention_rate(), 0.5);
  EXPECT_FALSE(curves.points(0).has_training_return());
  EXPECT_EQ(curves.points(149).labels(), 300);
  EXPECT_EQ(curves.points(149).training_return(), 300);
}

TEST_F(DatasetBrowserTest, CurvesUseReportedResultsOnlyWithoutRetractions) {
  v1::Batch batch = MakeTestBatch({{1, 0}, {1, 1}});
  batch.add_results()->set_total_reward(7);
  run_.AppendBatch(batch);
  EXPECT_EQ(GetCurves().points(1).training_return(), 7);
  run_.RetractStep(0);
  EXPECT_FALSE(GetCurves().points(0).has_training_return());
}

TEST_F(DatasetBrowserTest, StopsAndStandbyAreShownButNotCountedInTheCurves) {
  const std::vector<TestRow> pattern = {{.doubt = 1},
                                        {.expert_in_control = true, .doubt = 3},
                                        {.doubt = 100, .control_mode = ControlMode::kSafetyStop},
                                        {.doubt = 100, .control_mode = ControlMode::kStandby}};
  // Each bucket has one repetition of the pattern.
  for (int i = 0; i < 200; ++i) run_.AppendRows(pattern);
  const v1::Curves::Point point = GetCurves().points(0);
  EXPECT_EQ(point.steps(), 4);
  EXPECT_EQ(point.doubt(), 2);
  EXPECT_EQ(point.intervention_rate(), 0.5);
  EXPECT_EQ(point.mean_reward(), 1);
  std::vector<v1::View::Driver> drivers(pattern.size());
  for (int row = 0; row < std::ssize(drivers); ++row)
    drivers[row] = ReadStepView(run_.OpenDataset(), run_.definition().spaces(), 0, row)->driver();
  EXPECT_THAT(drivers, ElementsAre(v1::View::NOVICE, v1::View::EXPERT, v1::View::STOPPED,
                                   v1::View::WAITING));
}

}  // namespace
}  // namespace daggerfleet
