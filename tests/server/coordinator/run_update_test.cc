#include "daggerfleet/server/coordinator/run_update.h"

#include "server/coordinator/run_fixture.h"

namespace daggerfleet {

namespace {

TEST(PlanUpdateTest, ReopensAndRetrainsOnlyWhenTheSettingsRequireIt) {
  const struct {
    std::string_view name;
    std::string_view yaml;  // Of a finished run with 100 labels.
    bool has_reached_target;
    std::string_view settings;
    bool expected_reopening;
    bool expected_new_weights;
  } cases[] = {
      {"larger budget", "labels: 100", false, "labels: 200", true, false},
      {"no budget", "labels: 100", false, "labels: null", true, false},
      {"smaller budget", "labels: 100", false, "labels: 50", false, false},
      {"another budget is spent", "{labels: 100, steps: 100}", false, "labels: 200", false, false},
      {"finished on request", "labels: 900", false, "model: {members: 2}", false, true},
      {"optimizer alone", "labels: 100", false, "learner: {batch_size: 8}", false, true},
      {"optimizer and budget", "labels: 100", false, "{labels: 200, learner: {batch_size: 8}}",
       true, false},
      {"target still met", "target_success: 0.8", true, "labels: 200", false, false},
      {"higher target", "target_success: 0.8", true, "target_success: 0.9", true, false},
      {"target for a new model", "target_success: 0.8", true, "{labels: 200, model: {members: 2}}",
       true, true},
  };
  store::RunState state;
  v1::RunStatus& status = *state.mutable_status();
  status.set_phase(v1::RunStatus::FINISHED);
  status.set_labels(100);
  status.set_steps(100);
  status.set_versions(1);
  for (const auto& test : cases) {
    const SettingsUpdate update =
        MergeSettings(MakeRunDefinition(test.yaml), state, test.settings).value();
    const UpdatePlan plan = PlanUpdate(update, status, test.has_reached_target);
    EXPECT_EQ(plan.event.reopens_collection, test.expected_reopening) << test.name;
    EXPECT_EQ(plan.changes.weights, test.expected_new_weights) << test.name;
    EXPECT_EQ(plan.event.requires_training, test.expected_new_weights) << test.name;
  }
}

TEST_F(RunTest, LargerBudgetKeepsTheWeightsTheRoundAndTheConnections) {
  CreateRun("labels: 40");
  const auto worker = Connect("stream");
  ImportLabels("import", 40);
  CompleteTraining();
  const int64_t round = GetStatus().round();
  ASSERT_EQ(GetErrorMessage(UpdateSettings("{labels: 100000, max_episode_steps: 7}")), "");
  EXPECT_EQ(GetStoredCheckpoint(), "1");
  EXPECT_EQ(GetLastNotice(*worker).phase(), v1::RunStatus::COLLECTING);
  EXPECT_EQ(GetLastNotice(*worker).max_episode_steps(), 7);
  ReloadRun();
  ImportLabels("second", 1);
  EXPECT_EQ(GetStatus().round(), round);
  EXPECT_EQ(GetStatus().beta(), 0);
  EXPECT_FALSE(worker->close_status.has_value());
}

TEST_F(RunTest, CreditsSurviveAnUpdateUnlessTheyExceedTheBudget) {
  CreateRun("labels: 1000");
  const auto worker = Connect("stream");
  RequestCredits(*worker, /*unit=*/20);
  ASSERT_EQ(GetErrorMessage(UpdateSettings("labels: 20")), "");
  EXPECT_FALSE(worker->close_status.has_value());
  const auto second = Connect("second");
  RequestCredits(*second);
  EXPECT_EQ(CountGrantedCredits(*second), 0);

  ASSERT_EQ(GetErrorMessage(UpdateSettings("labels: 1")), "");
  EXPECT_TRUE(absl::IsUnavailable(worker->close_status.value_or(absl::OkStatus())));
  AdvanceClock(absl::Seconds(5));
  EXPECT_EQ(CountGrantedCredits(*second), 1);
}

TEST_F(RunTest, UnsafeUpdateIsRefusedByNameAndChangesNothing) {
  CreateRun("{sync: true, labels: 100}");
  RequestCredits(*Connect("stream"));
  const std::string description = run_->Describe().SerializeAsString();
  EXPECT_THAT(GetErrorMessage(UpdateSettings("{labels: 200, sync: false}")),
              HasSubstr("sync: workers read it only when they start"));
  EXPECT_THAT(GetErrorMessage(UpdateSettings("labels: 29")),
              HasSubstr("the round in progress needs 30 more labels"));
  EXPECT_EQ(run_->Describe().SerializeAsString(), description);
}

TEST_F(RunTest, ReopenedSyncRunDoesNotRepeatAnAbandonedAssignment) {
  CreateRun("{sync: true, labels: 100}");
  const auto worker = Connect("stream");
  RequestCredits(*worker);
  const v1::Assignment abandoned = worker->GetMessages(Message::kAssignment).at(0).assignment();
  v1::Batch batch = MakeOneLabelBatch();
  batch.set_assignment(abandoned.id());
  DeliverNextBatch(*worker, batch);
  ApplyAction(v1::ControlRunRequest::FINISH);
  AdvanceClock(lifecycle::kPendingLabelTimeout);
  CompleteTraining();

  ASSERT_EQ(GetErrorMessage(UpdateSettings("labels: 200")), "");
  const std::vector<Message> messages = worker->GetMessages(Message::kAssignment);
  ASSERT_EQ(messages.size(), 2);
  EXPECT_NE(messages[1].assignment().first_seed(), abandoned.first_seed());
  batch.set_offset(1);
  DeliverNextBatch(*worker, batch);
  EXPECT_EQ(GetStatus().labels(), 2);
}

TEST_F(RunTest, ContinuedRunKeepsItsEvaluatedBestUntilAVersionBeatsIt) {
  CreateRun("labels: 2");
  const auto evaluator = Connect("evaluator", /*evaluates=*/true);
  const auto get_return = [](int64_t version, int64_t) { return version == 1 ? 1.0 : 0.0; };
  ImportLabels("first", 2);
  CompleteTraining();
  RunEvaluations(*evaluator, get_return);
  ASSERT_EQ(GetErrorMessage(UpdateSettings("labels: 4")), "");
  ImportLabels("second", 2);
  CompleteTraining();
  RunEvaluations(*evaluator, get_return);
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FINISHED);
  EXPECT_EQ(GetStatus().versions(), 2);
  EXPECT_EQ(GetStatus().best(), 1);
}

TEST_F(RunTest, NewModelReplacesBestAndIsEvaluatedByTheNextEvaluator) {
  CreateRun("labels: 2");
  const auto first = Connect("first", /*evaluates=*/true);
  const auto get_return = [](int64_t version, int64_t) { return -static_cast<double>(version); };
  ImportLabels("import", 2);
  CompleteTraining();
  RunEvaluations(*first, get_return);
  run_->session_manager().HandleDisconnect(*first, now_);

  ASSERT_EQ(GetErrorMessage(UpdateSettings("model: {members: 2}")), "");
  EXPECT_EQ(GetStoredCheckpoint(), std::nullopt);
  EXPECT_EQ(GetStatus().best(), 1);
  CompleteTraining();
  AdvanceClock(absl::Seconds(6));
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FINISHED);
  EXPECT_EQ(GetStatus().best(), 2);
  EXPECT_FALSE(GetStatus().has_evaluation());

  RunEvaluations(*Connect("second", /*evaluates=*/true), get_return);
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FINISHED);
  EXPECT_EQ(GetStatus().evaluation().mean_return(), -2);
}

}  // namespace

}  // namespace daggerfleet
