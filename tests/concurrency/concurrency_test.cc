// Exercises the objects that threads share from many threads at once. It does not use gRPC, so that
// it can also run under ThreadSanitizer.

#include <atomic>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "daggerfleet/client/cpp/outbox.h"
#include "daggerfleet/server/auth/authorizer.h"
#include "daggerfleet/server/coordinator/retraction.h"
#include "daggerfleet/server/store/check.h"
#include "harness/run_definition.h"

namespace daggerfleet {
namespace {

void RunInParallel(int thread_count, const std::function<void(int thread_index)>& function) {
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (int i = 0; i < thread_count; ++i) threads.emplace_back(function, i);
}

void WaitUntil(const std::function<bool()>& condition) {
  while (!condition()) absl::SleepFor(absl::Milliseconds(1));
}

struct AckRecorder final : WorkerConnection {
  void Send(v1::ServerMessage message) override {
    if (message.has_ack()) last_acked = message.ack().number();
  }
  void SendPolicy(PolicyFile /*file*/, bool /*for_assignment*/) override {}
  void Close(absl::Status /*status*/) override {}

  std::atomic<int64_t> last_acked = 0;
};

TEST(ConcurrencyTest, CountersStayConsistentDuringIngestRetractionChecksAndTraining) {
  constexpr int kWorkerCount = 4;
  constexpr int kBatchCount = 60;
  const TemporaryDirectory directory;
  const std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  MemoryBudget memory_budget;
  const std::unique_ptr<CommitLoop> commit_loop = CommitLoop::Start(*store, memory_budget).value();

  v1::CreateRunRequest request;
  *request.mutable_config() =
      MakeRunDefinition("{rounds: {labels: 8}, learner: {threads: 3}}").user_config();
  *request.mutable_spaces() = MakeSmallSpaces();
  CHECK_OK(commit_loop->Write([&](RunManager& runs, CommitGroup& group) {
    const auto allow_all = [](std::string_view, bool) { return absl::OkStatus(); };
    return runs.CreateRun(group, request, allow_all).status();
  }));
  v1::RunRequest run_request;
  run_request.set_run("test");
  const auto write_run = [&](const auto& operation) {
    CHECK_OK(commit_loop->Write([&](RunManager& runs, CommitGroup& group) {
      return operation(**runs.FindRun(run_request), group);
    }));
  };
  const auto get_phase = [&] {
    v1::RunStatus status;
    write_run([&](const auto& run, CommitGroup&) {
      status = run.GetStatus();
      return absl::OkStatus();
    });
    return status.phase();
  };

  const BatchPreparer preparer(MakeSmallSpaces());
  const auto run_worker = [&](int worker_index) {
    const auto connection = std::make_shared<AckRecorder>();
    v1::Hello hello;
    *hello.mutable_spaces() = MakeSmallSpaces();
    hello.set_stream_id(GenerateUuid());
    hello.set_source(absl::StrCat("robot", worker_index));
    write_run([&](auto& run, CommitGroup& group) {
      return run.session_manager().OpenSession(group, connection, hello);
    });
    for (int number = 1; number <= kBatchCount; ++number) {
      v1::WorkerMessage message;
      message.mutable_delivery()->set_number(number);
      *message.mutable_delivery()->mutable_batch() = MakeOneLabelBatch();
      PreparedMessage prepared = preparer.PrepareMessage(std::move(message));
      write_run([&](auto& run, CommitGroup& group) {
        return run.session_manager().HandleMessage(group, *connection, prepared);
      });
      absl::SleepFor(absl::Milliseconds(3));
    }
    WaitUntil([&] { return connection->last_acked == kBatchCount; });
  };
  const auto retract_and_undo = [&] {
    for (int undo_count = 0; undo_count < 5; absl::SleepFor(absl::Milliseconds(30))) {
      v1::RetractRequest retract;
      *retract.mutable_run() = run_request;
      retract.mutable_retraction()->set_worker("robot1");
      const absl::StatusOr<v1::Retraction> retraction =
          ExecuteRetractRequest(*store, *commit_loop, retract);
      if (absl::IsNotFound(retraction.status())) continue;
      EXPECT_EQ(GetErrorMessage(CheckStore(*store)), "");
      retract.set_undo(retraction.value().id());
      EXPECT_EQ(GetErrorMessage(ExecuteRetractRequest(*store, *commit_loop, retract)), "");
      ++undo_count;
    }
  };
  RunInParallel(kWorkerCount + 1,
                [&](int i) { i < kWorkerCount ? run_worker(i) : retract_and_undo(); });

  write_run([](auto& run, CommitGroup& group) {
    return run.ApplyControlAction(v1::ControlRunRequest::FINISH, group.now);
  });
  WaitUntil([&] { return get_phase() >= v1::RunStatus::FINISHED; });
  EXPECT_EQ(get_phase(), v1::RunStatus::FINISHED);
  EXPECT_EQ(CheckStore(*store).value().labels(), kWorkerCount * kBatchCount);
}

TEST(ConcurrencyTest, OutboxKeepsExactlyTheUnackedBatches) {
  constexpr int kBatchCount = 300;
  constexpr int kLastAcked = 200;
  constexpr int kRejectedNumber = 7;
  const TemporaryDirectory directory;
  {
    Outbox outbox(Journal::Create(directory.path(), {}).value());
    EXPECT_EQ(Journal::OpenOrphaned(outbox.path()).value(), nullptr);
    const std::jthread producer([&] {
      for (int number = 1; number <= kBatchCount; ++number) outbox.Append(MakeOneLabelBatch());
    });
    for (int number = 1; number <= kLastAcked; ++number) {
      WaitUntil([&] { return outbox.GetState().last_appended >= number; });
      EXPECT_EQ(outbox.ReadMessage(number).value()->delivery().number(), number);
      v1::ServerMessage::Ack ack;
      ack.set_number(number);
      ack.set_refusal(number == kRejectedNumber ? "invalid" : "");
      outbox.Release(ack);
      absl::SleepFor(absl::Microseconds(200));
    }
  }
  auto journal = Journal::OpenOrphaned(FindJournals(directory.path()).at(0)).value();
  EXPECT_EQ(journal->ListEntries().value().front().refusal, "invalid");
  EXPECT_EQ(journal->ReadMessage(kRejectedNumber).value()->delivery().batch().rows(), 1);
  const Outbox::State recovered = Outbox::Recover(std::move(journal)).value()->GetState();
  EXPECT_EQ(recovered.last_acked, kLastAcked);
  EXPECT_EQ(recovered.unacked_steps, kBatchCount - kLastAcked);
}

TEST(ConcurrencyTest, RevokedTokensAreRejectedAndDrainWaitsForActiveCalls) {
  const TemporaryDirectory directory;
  const std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  const std::unique_ptr<TokenStore> tokens =
      TokenStore::Open(*store, {store::TokenRecord()}).value();
  AdmissionController admission(100);
  Authorizer authorizer(*tokens, admission);
  const auto create_worker_header = [&](std::string_view name) {
    v1::Token token;
    token.set_name(name);
    token.set_role(v1::Token::WORKER);
    return "Bearer " + tokens->CreateToken(token).value().secret();
  };
  RunInParallel(4, [&](int thread_index) {
    const std::string name = absl::StrCat("robot", thread_index);
    for (int iteration = 0; iteration < 10; ++iteration) {
      const std::string header = create_worker_header(name);
      const CallContext call = authorizer.AuthorizeCall("Work", header).value();
      EXPECT_THAT(GetErrorMessage(authorizer.AuthorizeCall("Unlisted", header)),
                  HasSubstr("may not call"));
      CHECK_OK(tokens->RevokeToken(name));
      EXPECT_THAT(GetErrorMessage(call.CheckNotRevoked()), HasSubstr("revoked"));
      EXPECT_THAT(GetErrorMessage(authorizer.AuthorizeCall("Work", header)), HasSubstr("revoked"));
    }
  });
  const std::string header = create_worker_header("last");
  const std::jthread stream([&, call = authorizer.AuthorizeCall("Work", header)] mutable {
    WaitUntil([&] { return admission.is_draining(); });
    call = ServerStoppingError();
  });
  admission.Drain(absl::Minutes(1));
  EXPECT_EQ(admission.active_stream_count(), 0);
  EXPECT_THAT(GetErrorMessage(authorizer.AuthorizeCall("Work", header)), HasSubstr("stopping"));
}

}  // namespace
}  // namespace daggerfleet
