#include "daggerfleet/server/coordinator/run.h"

#include <map>
#include <set>

#include "server/coordinator/run_fixture.h"

namespace daggerfleet {

namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST_F(RunTest, StoresEachBatchOnceAndRepeatsRejections) {
  CreateRun("");
  const auto first = Connect("stream");
  ASSERT_EQ(GetErrorMessage(DeliverBatch(*first, 1)), "");
  ASSERT_EQ(GetErrorMessage(DeliverBatch(*first, 2, MakeInvalidBatch())), "");

  ReloadRun();
  const auto second = Connect("stream");
  ASSERT_EQ(GetErrorMessage(DeliverBatch(*second, 1)), "");
  ASSERT_EQ(GetErrorMessage(DeliverBatch(*second, 2, MakeInvalidBatch())), "");
  EXPECT_EQ(GetErrorMessage(DeliverBatch(*second, 4)), "number: expected 1 to 3, got 4");
  EXPECT_EQ(GetStatus().labels(), 1);
  EXPECT_EQ(GetStatus().refused_batches(), 1);
  for (const auto& connection : {first, second}) {
    const std::vector<Message> acks = connection->GetMessages(Message::kAck);
    ASSERT_EQ(acks.size(), 2);
    EXPECT_EQ(acks[0].ack().refusal(), "");
    EXPECT_THAT(acks[1].ack().refusal(), HasSubstr("observation"));
  }
}

TEST_F(RunTest, ImportsAllBatchesOrNone) {
  CreateRun("");
  EXPECT_FALSE(ImportBatches("import", {MakeOneLabelBatch(), MakeInvalidBatch()}).ok());
  EXPECT_EQ(GetStatus().labels(), 0);
  ImportLabels("import", 2);
  ImportLabels("import", 2);
  EXPECT_EQ(GetStatus().labels(), 2);
}

TEST_F(RunTest, ReconnectingStreamReplacesItsSession) {
  CreateRun("");
  const auto first = Connect("stream");
  const auto second = Connect("stream");
  EXPECT_TRUE(absl::IsUnavailable(first->close_status.value()));
  ASSERT_EQ(GetErrorMessage(DeliverBatch(*first, 1)), "");
  EXPECT_EQ(GetStatus().labels(), 0);
  run_->session_manager().HandleDisconnect(*first, now_);
  EXPECT_EQ(GetStatus().workers(), 1);
  EXPECT_EQ(GetErrorMessage(run_->RequestTelemetry("stream")), "");
  EXPECT_TRUE(second->messages.back().watched());
  EXPECT_EQ(GetErrorMessage(run_->RequestTelemetry("other")), "worker 'other' is not connected");
}

TEST_F(RunTest, ExpiredLeaseReturnsCreditsAfterTheOrphanTimeout) {
  CreateRun("{labels: 1, rounds: {lease_seconds: 10}}");
  const auto holder = Connect("holder");
  const auto waiter = Connect("waiter");
  RequestCredits(*holder);
  RequestCredits(*waiter);
  EXPECT_EQ(holder->GetMessages(Message::kGrant).at(0).grant().credits(), 1);
  AdvanceClock(absl::Seconds(10));
  EXPECT_FALSE(holder->close_status.has_value());
  AdvanceClock(absl::Milliseconds(1));
  EXPECT_THAT(GetErrorMessage(holder->close_status.value()), HasSubstr("lease_seconds"));
  AdvanceClock(absl::Milliseconds(4999));
  EXPECT_TRUE(waiter->GetMessages(Message::kGrant).empty());
  AdvanceClock(absl::Milliseconds(1));
  EXPECT_EQ(waiter->GetMessages(Message::kGrant).at(0).grant().credits(), 1);
}

TEST_F(RunTest, TimeBudgetCountsOnlyUnpausedTimeWithWorkers) {
  CreateRun("seconds: 2");
  AdvanceClock(absl::Seconds(1));
  const auto worker = Connect("stream");
  ApplyAction(v1::ControlRunRequest::PAUSE);
  AdvanceClock(absl::Seconds(1));
  ApplyAction(v1::ControlRunRequest::RESUME);
  AdvanceClock(absl::Hours(1));  // A stall counts as one second.
  EXPECT_EQ(GetStatus().seconds(), 1);
  AdvanceClock(absl::Seconds(1));
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FAILED);
  EXPECT_THAT(GetStatus().reason(), HasSubstr("no labels: the budget of 2 seconds"));
}

TEST_F(RunTest, LateLabelRetrainsAFinishedRun) {
  CreateRun("labels: 2");
  ImportLabels("first", 2);
  CompleteTraining();
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FINISHED);
  ImportLabels("second", 1);
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::CONSOLIDATING);
  CompleteTraining();
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FINISHED);
  EXPECT_EQ(GetStoredCheckpoint(), "2");
}

TEST_F(RunTest, DiskErrorPostponesTrainingAndOtherErrorsFailTheRun) {
  CreateRun("labels: 1");
  learner_.error = absl::StatusCode::kUnavailable;
  ImportLabels("import", 1);
  CompleteTraining();
  AdvanceClock(absl::Milliseconds(4999));
  EXPECT_FALSE(run_->training().is_training());

  learner_.error = absl::StatusCode::kInternal;
  AdvanceClock(absl::Milliseconds(1));
  CompleteTraining();
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FAILED);

  learner_.error = absl::StatusCode::kOk;
  ApplyAction(v1::ControlRunRequest::RESUME);
  CompleteTraining();
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FINISHED);
}

TEST_F(RunTest, RetractionAbandonsTrainingWithoutWaitingOrPublishing) {
  CreateRun("labels: 1");
  learner_.release = &release_learner_;
  ImportLabels("import", 1);
  while (learner_.call_count == 0) absl::SleepFor(absl::Milliseconds(1));
  ApplyAction(v1::ControlRunRequest::PAUSE);
  // This would deadlock if it joined the trainer thread.
  Commit([&](CommitGroup& group) { run_->ingest().ApplyRetractions(group, {}, {}); });

  release_learner_.Notify();
  reaper_.WaitUntilJoined(1);
  has_result_ = false;
  Commit();
  EXPECT_EQ(GetStatus().versions(), 0);
  EXPECT_EQ(GetStoredCheckpoint(), std::nullopt);

  ApplyAction(v1::ControlRunRequest::RESUME);
  CompleteTraining();
  EXPECT_EQ(GetStatus().versions(), 1);
}

TEST_F(RunTest, AsyncRunSendsTheVersionBeforeItsCreditsAndDefersTheCheckpoint) {
  CreateRun("{labels: 100, rounds: {first_labels: 2, labels: 2, staleness: 0}}");
  const auto worker = Connect("stream");
  learner_.release = &release_learner_;
  ImportLabels("import", 2);
  RequestCredits(*worker);
  worker->messages.clear();
  release_learner_.Notify();
  CompleteTraining();
  ASSERT_EQ(worker->messages.size(), 2);
  EXPECT_EQ(worker->messages[0].policy().version(), 1);
  EXPECT_TRUE(worker->messages[1].has_grant());
  EXPECT_EQ(GetStoredCheckpoint(), std::nullopt);
}

TEST_F(RunTest, SyncRunRepeatsAssignmentsAndCheckpointsEveryVersion) {
  CreateRun("{sync: true, labels: 100, rounds: {first_labels: 2, labels: 2}}");
  const auto first = Connect("first");
  RequestCredits(*first);
  const v1::Assignment assignment = first->GetMessages(Message::kAssignment).at(0).assignment();
  EXPECT_EQ(assignment.labels(), 2);
  v1::Batch batch = MakeOneLabelBatch();
  batch.set_assignment(assignment.id());
  ASSERT_EQ(GetErrorMessage(DeliverBatch(*first, 1, batch)), "");

  ReloadRun();
  const auto second = Connect("second");
  RequestCredits(*second);
  EXPECT_EQ(second->GetMessages(Message::kAssignment).at(0).assignment().SerializeAsString(),
            assignment.SerializeAsString());
  ASSERT_EQ(GetErrorMessage(DeliverBatch(*second, 1, batch)), "");
  EXPECT_EQ(GetStatus().labels(), 1);
  batch.set_offset(1);
  ASSERT_EQ(GetErrorMessage(DeliverBatch(*second, 2, batch)), "");
  CompleteTraining();
  EXPECT_EQ(GetStoredCheckpoint(), "1");
  EXPECT_EQ(second->GetMessages(Message::kAssignment).at(1).assignment().version(), 1);
  EXPECT_TRUE(second->GetMessages(Message::kGrant).empty());
}

TEST_F(RunTest, FinishesWithoutEvaluationOnceTheEvaluatorTimesOut) {
  CreateRun("labels: 1");
  const auto evaluator = Connect("stream", /*evaluates=*/true);
  ImportLabels("import", 1);
  CompleteTraining();
  EXPECT_EQ(evaluator->GetMessages(Message::kAssignment).at(0).assignment().purpose(),
            v1::Batch::EVALUATION);
  run_->session_manager().HandleDisconnect(*evaluator, now_);
  AdvanceClock(absl::Seconds(5));
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::EVALUATING);
  AdvanceClock(absl::Milliseconds(1));
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FINISHED);
  EXPECT_FALSE(GetStatus().has_evaluation());
}

TEST_F(RunTest, ExternalRunWaitsForAnUploadAndIgnoresLateLabels) {
  CreateRun("{labels: 1, learner: external}");
  ImportLabels("first", 1);
  AdvanceClock(absl::Hours(1));
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::CONSOLIDATING);
  EXPECT_TRUE(absl::IsAborted(UploadVersion(2)));
  ASSERT_EQ(GetErrorMessage(UploadVersion(1)), "");
  ImportLabels("second", 1);
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FINISHED);
  EXPECT_EQ(learner_.call_count, 0);
}

TEST_F(RunTest, BuiltinRunAcceptsAnUploadOnlyBeforeTraining) {
  CreateRun("labels: 1");
  ASSERT_EQ(GetErrorMessage(UploadVersion(1)), "");
  EXPECT_EQ(GetStatus().beta(), 0);
  ImportLabels("import", 1);
  EXPECT_TRUE(absl::IsFailedPrecondition(UploadVersion(2)));
  CreateRun("sync: true");
  RequestCredits(*Connect("stream"));
  EXPECT_TRUE(absl::IsFailedPrecondition(UploadVersion(1)));
}

TEST_F(RunTest, SlightlyWorseVersionsNeverBecomeBest) {
  CreateRun("learner: external");
  const auto evaluator = Connect("evaluator", /*evaluates=*/true);
  ImportEpisodes("import", 2000);
  for (int number = 1; number <= 6; ++number) {
    ASSERT_EQ(GetErrorMessage(UploadVersion(number)), "");
    RunEvaluations(*evaluator, [](int64_t version, int64_t seed) {
      return static_cast<double>(100 * (seed % 5) + (version == 6 ? 0 : -version));
    });
    EXPECT_EQ(GetStatus().best(), number == 6 ? 6 : 1);
  }
  EXPECT_EQ(GetStatus().evaluation_steps(), 6 * 5);
}

TEST_F(RunTest, UnclearComparisonAddsEpisodesWithinTheBudget) {
  // Version 2 is better on the first 4 seeds, and is worse on all later ones.
  std::map<int64_t, std::set<int64_t>> seeds;
  const auto get_return = [&](int64_t version, int64_t seed) {
    seeds[version].insert(seed);
    if (version == 1) return 0.0;
    return seed < *seeds[1].begin() + 4 ? 2.0 : -1.0;
  };
  CreateRun("learner: external");
  const auto evaluator = Connect("evaluator", /*evaluates=*/true);
  ImportEpisodes("import", 200);
  for (int number = 1; number <= 2; ++number) {
    ASSERT_EQ(GetErrorMessage(UploadVersion(number)), "");
    RunEvaluations(*evaluator, get_return);
  }
  EXPECT_EQ(GetStatus().best(), 1);
  EXPECT_EQ(seeds[1], seeds[2]);
  // A third of the budget of 100 steps is reserved, so 40 episodes of each version do not fit.
  EXPECT_EQ(seeds[2].size(), 20);
}

TEST_F(RunTest, InitialPolicyIsComparedWithTheFinalFit) {
  CreateRun("labels: 4");
  ASSERT_EQ(GetErrorMessage(UploadVersion(1)), "");
  const auto evaluator = Connect("evaluator", /*evaluates=*/true);
  ImportLabels("import", 4);
  CompleteTraining();
  EXPECT_EQ(GetStatus().best(), 1);
  RunEvaluations(*evaluator, [](int64_t version, int64_t) { return version == 1 ? 1.0 : 0.0; });
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FINISHED);
  EXPECT_EQ(GetStatus().best(), 1);
  EXPECT_EQ(GetStatus().evaluation().mean_return(), 1);
}

TEST_F(RunTest, OnlyLabelsAddedAfterTheEvaluatorLeftChangeBestWithoutEvaluation) {
  CreateRun("learner: external");
  const auto evaluator = Connect("evaluator", /*evaluates=*/true);
  ImportEpisodes("first", 200);
  ASSERT_EQ(GetErrorMessage(UploadVersion(1)), "");
  RunEvaluations(*evaluator, [](int64_t, int64_t) { return 1.0; });
  run_->session_manager().HandleDisconnect(*evaluator, now_);
  AdvanceClock(absl::Seconds(6));
  ASSERT_EQ(GetErrorMessage(UploadVersion(2)), "");
  EXPECT_EQ(GetStatus().best(), 1);
  ImportEpisodes("second", 200);
  ASSERT_EQ(GetErrorMessage(UploadVersion(3)), "");
  EXPECT_EQ(GetStatus().best(), 3);
}

TEST_F(RunTest, SuccessRateBelowTheTargetNeverEndsCollection) {
  for (int seed = 0; seed < 10; ++seed) {
    PublishUntilTargetIsReached(seed, /*success_rate=*/0.7, /*max_versions=*/15);
    EXPECT_EQ(GetStatus().phase(), v1::RunStatus::COLLECTING) << seed;
  }
}

TEST_F(RunTest, SuccessRateAboveTheTargetSoonEndsCollection) {
  for (int seed = 0; seed < 10; ++seed) {
    PublishUntilTargetIsReached(seed, /*success_rate=*/0.98, /*max_versions=*/3);
    EXPECT_THAT(GetStatus().reason(), HasSubstr("reached the target return")) << seed;
  }
}

TEST_F(RunTest, QuietEpisodesCountOnlyIfWatchedAndDrivenByAPolicyWithoutFailure) {
  const struct {
    std::string_view name;
    std::string_view yaml;
    bool has_program_expert;
    v1::Batch episode;
    bool expected_end;
  } cases[] = {
      {"program supervisor", "{method: hg, labels: 99}", true, MakeEpisode(1), true},
      {"no budget", "{method: hg}", true, MakeEpisode(1), false},
      {"absent operator", "{method: hg, labels: 99}", false, MakeEpisode(1), false},
      {"set by the user", "{method: hg, quiet_episodes: 9}", false, MakeEpisode(1), true},
      {"no policy", "{method: hg, quiet_episodes: 9}", false, MakeEpisode(0), false},
      {"standby", "{method: hg, quiet_episodes: 9}", false, MakeEpisode(0, ControlMode::kStandby),
       false},
      {"safety stop", "{method: hg, quiet_episodes: 9}", false,
       MakeEpisode(1, ControlMode::kSafetyStop), false},
      {"failure", "{method: hg, labels: 99}", true,
       MakeEpisode(1, ControlMode::kPolicy, /*failed=*/true), false},
  };
  for (const auto& [name, yaml, has_program_expert, episode, expected_end] : cases) {
    CreateRun(yaml);
    const auto worker = Connect(name);
    if (has_program_expert) RequestCredits(*worker);
    for (int number = 1; number <= 30; ++number) CHECK_OK(DeliverBatch(*worker, number, episode));
    EXPECT_EQ(GetStatus().reason().contains("not needed"), expected_end) << name;
  }
}

TEST_F(RunTest, EpisodesThatFailWithoutLabelsAreReportedAndNeverEndTheRun) {
  v1::Batch unsuccessful = MakeEpisode(1);
  unsuccessful.mutable_results(0)->set_success(false);
  for (const v1::Batch& episode :
       {MakeEpisode(1, ControlMode::kPolicy, /*failed=*/true), unsuccessful}) {
    ResetStore();
    CreateRun("{method: hg, labels: 99, learner: external}");
    const auto worker = Connect("stream");
    RequestCredits(*worker);
    for (int i = 0; i < 30; ++i) DeliverNextBatch(*worker, episode);
    EXPECT_EQ(GetStatus().phase(), v1::RunStatus::COLLECTING);
    EXPECT_THAT(GetStatus().waiting_reason(), HasSubstr("30 episodes have failed since the last"));
    DeliverNextBatch(*worker);
    EXPECT_EQ(GetStatus().waiting_reason(), "");
  }
}

TEST_F(RunTest, FleetShowsTheEpisodeOfEachWorkersNewestRow) {
  CreateRun("learner: external");
  Connect("idle");
  DeliverNextBatch(*Connect("active"));
  v1::Fleet fleet;
  run_->ListWorkers(now_, fleet);
  EXPECT_FALSE(fleet.workers(0).has_episode());
  EXPECT_GT(fleet.workers(1).episode(), 0);
}

TEST_F(RunTest, JoinedWorkersCountsEachWorkStreamOnce) {
  CreateRun("learner: external");
  ImportLabels("import", 1);
  Connect("first");
  ReloadRun();
  EXPECT_EQ(GetStatus().joined_workers(), 1);
  Connect("first");
  Connect("second");
  EXPECT_EQ(GetStatus().joined_workers(), 2);
}

TEST_F(RunTest, WorkersGetNoVersionUntilOneWasTrainedOnTheFirstRound) {
  CreateRun("{learner: external, rounds: {first_labels: 3}}");
  const auto worker = Connect("stream");
  ImportLabels("first", 2);
  ASSERT_EQ(GetErrorMessage(UploadVersion(1)), "");
  ImportLabels("second", 1);
  EXPECT_THAT(GetSentVersions(*worker), IsEmpty());
  ASSERT_EQ(GetErrorMessage(UploadVersion(2)), "");
  EXPECT_THAT(GetSentVersions(*worker), ElementsAre(2));
  EXPECT_FALSE(GetLastNotice(*worker).policy_withdrawn());
}

TEST_F(RunTest, InitialPolicyActsUntilTheFirstRoundIsComplete) {
  CreateRun("{learner: external, keep_versions: 1}");
  ASSERT_EQ(GetErrorMessage(UploadVersion(1)), "");
  ImportLabels("import", 1);
  ASSERT_EQ(GetErrorMessage(UploadVersion(2)), "");
  EXPECT_THAT(GetSentVersions(*Connect("stream")), ElementsAre(1));
  EXPECT_EQ(GetStatus().best(), 1);
}

TEST_F(RunTest, RunThatIsFinishedInItsFirstRoundSendsItsFinalFit) {
  CreateRun("");
  const auto worker = Connect("stream");
  ImportLabels("import", 1);
  ApplyAction(v1::ControlRunRequest::FINISH);
  CompleteTraining();
  EXPECT_THAT(GetSentVersions(*worker), ElementsAre(1));
}

TEST_F(RunTest, DiscardingEveryTrainedLabelWithdrawsThePolicyAndItsCheckpoint) {
  CreateRun("{sync: true, rounds: {first_labels: 1}}");
  const auto worker = Connect("stream");
  ASSERT_EQ(GetErrorMessage(DeliverBatch(*worker, 1)), "");
  CompleteTraining();
  EXPECT_THAT(GetSentVersions(*worker), ElementsAre(1));

  v1::Batch discard;
  discard.set_discard(0);
  ASSERT_EQ(GetErrorMessage(DeliverBatch(*worker, 2, discard)), "");
  EXPECT_TRUE(GetLastNotice(*worker).policy_withdrawn());
  EXPECT_EQ(GetStoredCheckpoint(), std::nullopt);
  ReloadRun();
  const auto reconnected = Connect("stream");
  EXPECT_THAT(GetSentVersions(*reconnected), IsEmpty());
  EXPECT_TRUE(GetLastNotice(*reconnected).policy_withdrawn());
}

TEST_F(RunTest, NoticeFollowsPauseAndResume) {
  CreateRun("");
  ApplyAction(v1::ControlRunRequest::PAUSE);
  const auto worker = Connect("stream");
  EXPECT_TRUE(GetLastNotice(*worker).paused());
  ApplyAction(v1::ControlRunRequest::RESUME);
  EXPECT_FALSE(GetLastNotice(*worker).paused());
}

TEST_F(RunTest, PolicyLoadErrorIsReportedAndDoesNotBlockTheRun) {
  CreateRun("labels: 1");
  const auto worker = Connect("stream", /*evaluates=*/true);
  ImportLabels("import", 1);
  CompleteTraining();
  v1::WorkerMessage message;
  message.mutable_policy_load_error()->set_version(1);
  message.mutable_policy_load_error()->set_message("unknown opset");
  ASSERT_EQ(GetErrorMessage(SendMessage(*worker, message)), "");
  EXPECT_EQ(GetStatus().worker_error(), "worker 'robot' cannot load version 1: unknown opset");
  v1::Fleet fleet;
  run_->ListWorkers(now_, fleet);
  EXPECT_EQ(fleet.workers(0).error(), "cannot load version 1: unknown opset");

  AdvanceClock(absl::Seconds(6));
  EXPECT_EQ(worker->GetMessages(Message::kAssignment).size(), 1);
  EXPECT_EQ(GetStatus().phase(), v1::RunStatus::FINISHED);
  message.mutable_policy_load_error()->clear_message();
  ASSERT_EQ(GetErrorMessage(SendMessage(*worker, message)), "");
  EXPECT_EQ(GetStatus().worker_error(), "");
}

}  // namespace

}  // namespace daggerfleet
