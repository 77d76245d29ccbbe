#include "daggerfleet/worker/rollout/rollout.h"

#include <atomic>
#include <cmath>
#include <stdexcept>

#include "daggerfleet/v1/service.grpc.pb.h"
#include "grpcpp/server_builder.h"
#include "harness/test_util.h"
#include "worker/rollout/fake_actor.h"

namespace daggerfleet {
namespace {

using ::testing::ElementsAre;

// Welcomes a worker, sends it an invalid policy file, announces `phase`, and counts and acks the
// rows that it receives. It grants no credits.
class FakeTrainer final : public v1::Trainer::Service {
 public:
  grpc::Status Work(grpc::ServerContext* /*context*/,
                    grpc::ServerReaderWriter<v1::ServerMessage, v1::WorkerMessage>* call) override {
    for (v1::WorkerMessage request; call->Read(&request);) {
      v1::ServerMessage response;
      if (request.has_hello()) {
        is_evaluator = request.hello().evaluates();
        response.mutable_welcome()->set_first_seed(1);
        call->Write(response);
        response.mutable_policy()->set_version(7);
        response.mutable_policy()->set_data("not a model");
        response.mutable_policy()->set_last(true);
        call->Write(response);
        response.mutable_notice()->set_phase(phase);
        response.mutable_notice()->set_reason("test reason");
        call->Write(response);
      } else if (request.has_policy_load_error()) {
        unloadable_version = request.policy_load_error().version();
      } else if (request.has_delivery()) {
        row_count += request.delivery().batch().rows();
        response.mutable_ack()->set_number(request.delivery().number());
        call->Write(response);
      }
    }
    return grpc::Status::OK;
  }

  std::atomic<v1::RunStatus::Phase> phase = v1::RunStatus::COLLECTING;
  std::atomic<int64_t> row_count = 0;
  std::atomic<int64_t> unloadable_version = 0;
  std::atomic<bool> is_evaluator = false;
};

class RolloutTest : public ::testing::Test {
 protected:
  static constexpr float kSafeAction = -0.25F;

  RolloutTest() {
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_)
                  .RegisterService(&trainer_)
                  .BuildAndStart();
    auto environment = std::make_unique<FakeEnvironment>();
    environment_ = environment.get();
    environment_->episode_length = 1000;
    *run_.mutable_spaces() = environment_->spaces();
    actors_.emplace_back(std::move(environment));
    run_.mutable_config()->set_name("test");
    run_.mutable_config()->set_method(v1::Config::HG);
    run_.mutable_config()->mutable_controls()->set_rate(100);
    run_.mutable_config()->mutable_controls()->add_safe(kSafeAction);
  }

  absl::StatusOr<Contribution> RunRollout() {
    const Client client(absl::StrCat("127.0.0.1:", port_), absl::Seconds(10), Credentials());
    return Rollout(client, run_, actors_, options_);
  }

  FakeTrainer trainer_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
  v1::Run run_;
  FakeEnvironment* environment_;
  std::vector<Actor> actors_;
  std::stop_source stop_source_;
  RolloutOptions options_{.stop = stop_source_.get_token(), .outbox = "", .operated = true};
};

TEST_F(RolloutTest, RejectsNullExpertWithoutOperator) {
  options_.operated = false;
  EXPECT_EQ(GetErrorMessage(RunRollout()), "actors[0].expert is null");
}

TEST_F(RolloutTest, RejectsOutboxSmallerThanOneRow) {
  options_.outbox_bytes = 1;
  EXPECT_THAT(GetErrorMessage(RunRollout()), HasSubstr("outbox_bytes: expected at least"));
}

TEST_F(RolloutTest, RejectsOperatorWithoutHumanGatedMethod) {
  run_.mutable_config()->set_method(v1::Config::DAGGER);
  EXPECT_THAT(GetErrorMessage(RunRollout()), HasSubstr("an operator requires `method: hg`"));
}

TEST_F(RolloutTest, EvaluatesInHumanGatedRunOnlyOnRequest) {
  const struct {
    v1::Config::Method method;
    std::optional<bool> evaluates;
    bool expected;
  } cases[] = {
      {v1::Config::HG, std::nullopt, false},
      {v1::Config::HG, true, true},
      {v1::Config::DAGGER, std::nullopt, true},
      {v1::Config::DAGGER, false, false},
  };
  trainer_.phase = v1::RunStatus::FINISHED;
  actors_[0].expert = std::make_unique<ConstantExpert>();
  options_.operated = false;
  for (const auto& [method, evaluates, expected] : cases) {
    run_.mutable_config()->set_method(method);
    options_.evaluates = evaluates;
    ASSERT_EQ(GetErrorMessage(RunRollout()), "");
    EXPECT_EQ(trainer_.is_evaluator, expected);
  }
}

TEST_F(RolloutTest, ReportsUnloadableVersionAndContinues) {
  environment_->on_step = [&](Outcome&) { stop_source_.request_stop(); };
  EXPECT_EQ(GetErrorMessage(RunRollout()), "");
  EXPECT_EQ(trainer_.unloadable_version, 7);
}

TEST_F(RolloutTest, TeleopRejectsBoxActionWithoutSafeAction) {
  run_.mutable_config()->mutable_controls()->clear_safe();
  EXPECT_THAT(GetErrorMessage(RunRollout()),
              HasSubstr("controls.safe: run 'test' has a Box action"));
  EXPECT_TRUE(environment_->actions.empty());
}

TEST_F(RolloutTest, TeleopRecordsFinalSafeStepAfterStop) {
  environment_->on_step = [&](Outcome&) { stop_source_.request_stop(); };
  EXPECT_EQ(RunRollout().value().steps, 2);
  EXPECT_THAT(environment_->actions, ElementsAre(kSafeAction, kSafeAction));
  EXPECT_EQ(trainer_.row_count, 2);
}

TEST_F(RolloutTest, TeleopExecutesSafeActionAfterEnvironmentThrows) {
  environment_->on_step = [&](Outcome&) {
    throw std::runtime_error(absl::StrCat("fault ", environment_->actions.size()));
  };
  EXPECT_THAT(GetErrorMessage(RunRollout()), HasSubstr("fault 1"));
  EXPECT_THAT(environment_->actions, ElementsAre(kSafeAction, kSafeAction));
  EXPECT_EQ(trainer_.row_count, 1);
}

TEST_F(RolloutTest, TeleopDoesNotStepAnEpisodeThatHasEnded) {
  environment_->on_step = [](Outcome& outcome) { outcome = {.reward = NAN, .terminated = true}; };
  EXPECT_THAT(GetErrorMessage(RunRollout()), HasSubstr("reward: expected a finite number"));
  EXPECT_EQ(environment_->actions.size(), 1);
}

TEST_F(RolloutTest, TeleopReportsFailedRun) {
  trainer_.phase = v1::RunStatus::FAILED;
  EXPECT_EQ(GetErrorMessage(RunRollout()), "run 'test' failed: test reason");
}

}  // namespace
}  // namespace daggerfleet
