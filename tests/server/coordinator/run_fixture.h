// The fixture of the tests that drive a whole Run.

#ifndef DAGGERFLEET_TESTS_SERVER_COORDINATOR_RUN_FIXTURE_H_
#define DAGGERFLEET_TESTS_SERVER_COORDINATOR_RUN_FIXTURE_H_

#include <atomic>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/coordinator/run.h"
#include "daggerfleet/server/store/keys.h"
#include "harness/run_definition.h"
#include "server/coordinator/fake_connection.h"

namespace daggerfleet {

using Message = v1::ServerMessage;

// Returns a version at once, or after `release` is notified. It ignores cancellation.
class FakeLearner final : public Learner {
 public:
  struct Controls {
    std::atomic<absl::StatusCode> error = absl::StatusCode::kOk;
    std::atomic<absl::Notification*> release = nullptr;
    std::atomic<int> call_count = 0;
  };

  explicit FakeLearner(Controls& controls) : controls_(controls) {}

  absl::StatusOr<TrainingResult> Train(const TrainingRequest& request,
                                       const std::stop_token& /*stop*/) override {
    absl::Notification* const release = controls_.release;
    ++controls_.call_count;
    if (release != nullptr) release->WaitForNotification();
    if (controls_.error != absl::StatusCode::kOk) return absl::Status(controls_.error, "injected");
    TrainingResult result{.is_best_candidate = true, .checkpoint = absl::StrCat(request.version)};
    result.record.mutable_version()->set_number(request.version);
    // Each batch in these tests has one label.
    result.record.mutable_version()->set_labels(request.snapshot.batch_count);
    return result;
  }

 private:
  Controls& controls_;
};

// Drives one run on the test's thread, with a clock that moves only when the test moves it.
class RunTest : public ::testing::Test {
 protected:
  using ResultFiller = absl::FunctionRef<void(int64_t version, v1::EpisodeResult& result)>;

  void CreateRun(std::string_view yaml) {
    run_.emplace(dependencies_, MakeRunDefinition(yaml), store::RunState(), now_);
  }

  // Replaces the run with the stored one, as a restart after a crash does.
  void ReloadRun() {
    store::RunDefinition definition = run_->definition();
    auto state = Transaction(*store_).GetRecord<store::RunState>(keys::MakeStateKey("id"));
    run_.emplace(dependencies_, std::move(definition), std::move(state), now_);
  }

  void Commit(const std::function<void(CommitGroup&)>& operation = [](CommitGroup&) {}) {
    CommitGroup group(*store_, now_);
    operation(group);
    run_->Advance(group);
    CHECK_OK(group.Commit());
  }

  void AdvanceClock(absl::Duration duration) {
    now_ += duration;
    Commit();
  }

  // Waits for the trainer thread's result, and lets the run handle it.
  void CompleteTraining() {
    ASSERT_TRUE(run_->training().is_training());
    while (!has_result_.exchange(false)) absl::SleepFor(absl::Milliseconds(1));
    Commit();
  }

  static v1::Hello MakeTestHello(std::string_view stream_id) {
    v1::Hello hello;
    hello.set_stream_id(stream_id);
    hello.set_source("robot");
    *hello.mutable_spaces() = MakeSmallSpaces();
    return hello;
  }

  std::shared_ptr<FakeConnection> Connect(std::string_view stream_id, bool evaluates = false,
                                          bool collects_offline = false) {
    auto connection = std::make_shared<FakeConnection>();
    v1::Hello hello = MakeTestHello(stream_id);
    hello.set_evaluates(evaluates);
    hello.set_collects_offline(collects_offline);
    Commit([&](CommitGroup& group) {
      CHECK_OK(run_->session_manager().OpenSession(group, connection, hello));
    });
    return connection;
  }

  absl::Status SendMessage(const FakeConnection& connection, const v1::WorkerMessage& message) {
    PreparedMessage prepared = run_->batch_preparer()->PrepareMessage(message);
    absl::Status status;
    Commit([&](CommitGroup& group) {
      status = run_->session_manager().HandleMessage(group, connection, prepared);
    });
    return status;
  }

  absl::Status DeliverBatch(const FakeConnection& connection, int64_t number,
                            const v1::Batch& batch = MakeOneLabelBatch()) {
    v1::WorkerMessage message;
    message.mutable_delivery()->set_number(number);
    *message.mutable_delivery()->mutable_batch() = batch;
    return SendMessage(connection, message);
  }

  // For a stream whose batches all go through this method.
  void DeliverNextBatch(FakeConnection& connection, const v1::Batch& batch = MakeOneLabelBatch()) {
    CHECK_OK(DeliverBatch(connection, ++connection.delivered_batch_count, batch));
  }

  absl::Status UpdateSettings(std::string_view yaml) {
    ABSL_ASSIGN_OR_RETURN(const SettingsUpdate update,
                          MergeSettings(run_->definition(), run_->state(), yaml));
    absl::Status status;
    Commit([&](CommitGroup& group) { status = run_->UpdateSettings(group, update); });
    return status;
  }

  static int64_t CountGrantedCredits(const FakeConnection& connection) {
    int64_t credits = 0;
    for (const Message& message : connection.GetMessages(Message::kGrant))
      credits += message.grant().credits();
    return credits;
  }

  void RequestCredits(const FakeConnection& connection, int64_t unit = 1) {
    v1::WorkerMessage message;
    message.mutable_request()->set_unit(unit);
    CHECK_OK(SendMessage(connection, message));
  }

  absl::Status ImportBatches(std::string_view stream_id, const std::vector<v1::Batch>& batches) {
    std::vector<PreparedBatch> prepared;
    prepared.reserve(batches.size());
    for (const v1::Batch& batch : batches) {
      prepared.push_back(run_->batch_preparer()->PrepareBatch(batch));
    }
    absl::Status status;
    Commit([&](CommitGroup& group) {
      status = run_->ingest()
                   .CommitImport(group, MakeTestHello(stream_id), {}, nullptr, prepared)
                   .status();
    });
    return status;
  }

  void ImportLabels(std::string_view stream_id, int label_count) {
    CHECK_OK(ImportBatches(stream_id, std::vector(label_count, MakeOneLabelBatch())));
  }

  absl::Status UploadVersion(int64_t number) {
    TrainingResult result{.is_best_candidate = true};
    result.record.mutable_version()->set_number(number);
    result.record.mutable_version()->set_labels(GetStatus().labels());
    absl::Status status;
    Commit([&](CommitGroup& group) {
      status = run_->training().PublishUploadedVersion(group, result).status();
    });
    return status;
  }

  void ApplyAction(v1::ControlRunRequest::Action action) {
    Commit([&](CommitGroup&) { CHECK_OK(run_->ApplyControlAction(action, now_)); });
  }

  static v1::Batch MakeInvalidBatch() {
    v1::Batch batch = MakeOneLabelBatch();
    batch.mutable_columns(0)->mutable_data()->pop_back();
    return batch;
  }

  // Returns an episode of one unlabelled step, on which `version` was loaded.
  static v1::Batch MakeEpisode(int64_t version, ControlMode mode = ControlMode::kPolicy,
                               bool failed = false) {
    BatchBuilder builder(MakeSmallSpaces());
    const Observation observation = {Value{1.F, 2.F, 3.F}};
    const Value action{0.F, 1.F};
    CHECK_OK(builder.Add({.observation = &observation,
                          .action = &action,
                          .version = version,
                          .outcome = {.terminated = true, .failed = failed},
                          .control_mode = mode}));
    v1::Batch batch = builder.Take();
    v1::EpisodeResult& result = *batch.add_results();
    result.set_steps(1);
    result.set_failed(failed);
    return batch;
  }

  // Imports `label_count` labels in one batch, as episodes of one step.
  void ImportEpisodes(std::string_view stream_id, int label_count) {
    BatchBuilder builder(MakeSmallSpaces());
    const Observation observation = {Value{1.F, 2.F, 3.F}};
    const Value label{0.F, 1.F};
    for (int i = 0; i < label_count; ++i) {
      CHECK_OK(builder.Add(
          {.observation = &observation, .action = &label, .label = &label, .episode = i}));
    }
    v1::Batch batch = builder.Take();
    batch.add_results()->set_steps(1);
    CHECK_OK(ImportBatches(stream_id, {batch}));
  }

  // Delivers the results of the evaluator's assignment, as episodes of one step. Returns whether it
  // had one.
  bool CompleteAssignment(FakeConnection& evaluator, ResultFiller fill_result) {
    const std::vector<Message> messages = evaluator.GetMessages(Message::kAssignment);
    if (messages.empty()) return false;
    evaluator.messages.clear();
    const v1::Assignment& assignment = messages.back().assignment();
    v1::Batch batch;
    batch.set_purpose(v1::Batch::EVALUATION);
    batch.set_assignment(assignment.id());
    // In reverse order, because the server must pair the results by their seeds.
    for (int i = assignment.episodes() - 1; i >= 0; --i) {
      v1::EpisodeResult& result = *batch.add_results();
      result.set_seed(assignment.first_seed() + i);
      result.set_steps(1);
      fill_result(assignment.version(), result);
    }
    DeliverNextBatch(evaluator, batch);
    return true;
  }

  // Completes the evaluator's assignments until it gets no new one.
  void CompleteAssignments(FakeConnection& evaluator, ResultFiller fill_result) {
    while (CompleteAssignment(evaluator, fill_result)) continue;
  }

  void RunEvaluations(FakeConnection& evaluator,
                      absl::FunctionRef<double(int64_t version, int64_t seed)> get_return) {
    CompleteAssignments(evaluator, [&](int64_t version, v1::EpisodeResult& result) {
      result.set_total_reward(get_return(version, result.seed()));
    });
  }

  // Replaces the run and the store with empty ones.
  void ResetStore() {
    run_.reset();
    store_.reset();
    store_ = Store::Open(directory_.path() / absl::StrCat(++store_count_)).value();
  }

  // Publishes up to `max_versions` versions with the same success rate, until collection ends.
  void PublishUntilTargetIsReached(int seed, double success_rate, int max_versions) {
    ResetStore();
    CreateRun(absl::StrCat("{learner: external, target_return: 0.9, seed: ", seed, "}"));
    const auto evaluator = Connect("evaluator", /*evaluates=*/true);
    ImportEpisodes("import", 4000);
    std::set<std::pair<int64_t, int64_t>> episodes;
    for (int number = 1; number <= max_versions && GetStatus().reason().empty(); ++number) {
      CHECK_OK(UploadVersion(number));
      RunEvaluations(*evaluator, [&](int64_t version, int64_t episode_seed) {
        EXPECT_TRUE(episodes.emplace(version, episode_seed).second);
        // The outcome depends only on the seed, so a lucky seed is lucky for every version.
        return static_cast<double>(Random(episode_seed).UniformInt(100)) < 100 * success_rate;
      });
    }
  }

  static v1::ServerMessage::Notice GetLastNotice(const FakeConnection& connection) {
    return connection.GetMessages(Message::kNotice).back().notice();
  }

  static std::vector<int64_t> GetSentVersions(const FakeConnection& connection) {
    std::vector<int64_t> versions;
    for (const Message& message : connection.GetMessages(Message::kPolicy)) {
      versions.push_back(message.policy().version());
    }
    return versions;
  }

  v1::RunStatus GetStatus() const { return run_->GetStatus(); }
  std::optional<std::string> GetStoredCheckpoint() const {
    return store_->Get(keys::MakeCheckpointKey("id")).value();
  }

  TemporaryDirectory directory_;
  std::unique_ptr<Store> store_ = Store::Open(directory_.path()).value();
  absl::Time now_ = absl::UnixEpoch();
  int store_count_ = 0;
  absl::Notification release_learner_;
  FakeLearner::Controls learner_;
  std::atomic<bool> has_result_ = false;
  ThreadReaper reaper_;
  const RunDependencies dependencies_{
      .create_learner =
          [this](const store::RunDefinition&) { return std::make_unique<FakeLearner>(learner_); },
      .wake_commit_loop = [this] { has_result_ = true; },
      .reaper = reaper_};
  std::optional<daggerfleet::Run> run_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_SERVER_COORDINATOR_RUN_FIXTURE_H_
