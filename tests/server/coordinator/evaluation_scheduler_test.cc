#include "daggerfleet/server/coordinator/evaluation_scheduler.h"

#include "server/coordinator/run_fixture.h"

namespace daggerfleet {

namespace {

TEST_F(RunTest, MoreSuccessesOutrankAHigherReturn) {
  CreateRun("learner: external");
  const auto evaluator = Connect("evaluator", /*evaluates=*/true);
  ImportEpisodes("import", 2000);
  for (int number = 1; number <= 3; ++number) {
    CHECK_OK(UploadVersion(number));
    CompleteAssignments(*evaluator, [](int64_t version, v1::EpisodeResult& result) {
      result.set_success(result.seed() % 10 < (version == 2 ? 9 : 6));
      result.set_total_reward(version == 2 ? 0 : 100);
    });
  }
  EXPECT_EQ(GetStatus().best(), 2);
}

TEST_F(RunTest, TargetSuccessIsConfirmedOnFreshEpisodesThatOutnumberTraining) {
  CreateRun("{learner: external, target_success: 0.9, max_episode_steps: 200}");
  const auto evaluator = Connect("evaluator", /*evaluates=*/true);
  ImportEpisodes("import", 2000);
  std::set<int64_t> selection_seeds;
  for (int number = 1; number <= 4; ++number) {
    EXPECT_EQ(GetStatus().phase(), v1::RunStatus::COLLECTING);
    CHECK_OK(UploadVersion(number));
    EXPECT_EQ(evaluator->GetMessages(Message::kAssignment).at(0).assignment().steps(), 200);
    CompleteAssignments(*evaluator, [&](int64_t version, v1::EpisodeResult& result) {
      if (selection_seeds.size() < 5) selection_seeds.insert(result.seed());
      // The early versions succeed only on the first selection seeds, and the last one fails on
      // two.
      const bool is_selection = selection_seeds.contains(result.seed());
      result.set_success(is_selection ? result.seed() % 5 >= 2 : version == 4);
      result.set_steps(200);
    });
  }
  EXPECT_EQ(GetStatus().reason(), "version 4 reached the target success rate");
  EXPECT_EQ(GetStatus().best(), 4);
}

TEST_F(RunTest, TargetSuccessWithoutOutcomesFailsUntilItIsRemoved) {
  CreateRun("target_success: 0.9");
  const auto worker = Connect("stream", /*evaluates=*/true);
  for (int i = 0; i < 5; ++i) DeliverNextBatch(*worker, MakeEpisode(0));
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FAILED);
  EXPECT_THAT(GetStatus().reason(), HasSubstr("target_success: the task reported no success"));
  ASSERT_EQ(GetErrorMessage(UpdateSettings("target_success: null")), "");
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::COLLECTING);
}

TEST_F(RunTest, ReportCountsAMissingOutcomeAsUnsuccessful) {
  CreateRun("labels: 1");
  const auto evaluator = Connect("evaluator", /*evaluates=*/true);
  ImportLabels("import", 1);
  CompleteTraining();
  CompleteAssignments(*evaluator, [](int64_t, v1::EpisodeResult& result) {
    if (result.seed() % 2 == 0) result.set_success(true);
  });
  EXPECT_EQ(GetStatus().evaluation().episodes(), 50);
  EXPECT_EQ(GetStatus().evaluation().success_rate(), 0.5);
}

TEST_F(RunTest, ReportGrowsUntilItCoversARareTask) {
  CreateRun("labels: 1");
  const auto evaluator = Connect("evaluator", /*evaluates=*/true);
  ImportLabels("import", 1);
  CompleteTraining();
  CompleteAssignments(*evaluator, [](int64_t, v1::EpisodeResult& result) {
    result.set_task(result.seed() % 20 == 0 ? "rare" : "common");
    result.set_success(true);
  });
  EXPECT_EQ(GetStatus().evaluation().by_task().at("rare").episodes(), 10);
}

TEST_F(RunTest, EachWorkersTaskGetsAnEqualPartOfTheReport) {
  CreateRun("labels: 1");
  const std::vector<std::string> tasks = {"lift", "lift", "lift", "push", "reach"};
  std::vector<std::shared_ptr<FakeConnection>> workers;
  for (const std::string& task : tasks) {
    workers.push_back(Connect(absl::StrCat(workers.size()), /*evaluates=*/true));
    v1::Batch batch = MakeEpisode(0);
    batch.mutable_results(0)->set_task(task);
    batch.mutable_results(0)->set_success(true);
    DeliverNextBatch(*workers.back(), batch);
  }
  ImportLabels("import", 1);
  CompleteTraining();
  for (size_t i = 0; i < workers.size(); ++i) {
    CompleteAssignments(*workers[i], [&](int64_t, v1::EpisodeResult& result) {
      result.set_task(tasks[i]);
      result.set_success(tasks[i] == "lift");
    });
  }
  const v1::Score score = GetStatus().evaluation();
  EXPECT_DOUBLE_EQ(score.success_rate(), 1.0 / 3);
  for (const std::string& task : tasks) EXPECT_EQ(score.by_task().at(task).episodes(), 20);
}

}  // namespace

}  // namespace daggerfleet
