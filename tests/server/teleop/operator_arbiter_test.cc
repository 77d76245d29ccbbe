#include "daggerfleet/server/teleop/operator_arbiter.h"

#include <memory>
#include <string>
#include <vector>

#include "daggerfleet/server/teleop/controls.h"
#include "harness/test_util.h"

namespace daggerfleet {
namespace {

using ::testing::ElementsAre;

struct RecordingSink : CommandSink {
  void SendCommand(v1::OperatorCommand command) override { kinds.push_back(command.kind()); }

  std::vector<v1::OperatorCommand::Kind> kinds;
};

v1::Config::Controls MakeControls() {
  v1::Config::Controls controls;
  controls.set_hold_seconds(0.5);
  return ResolveControls(controls, Discrete(2)).value();
}

class OperatorArbiterTest : public testing::Test {
 protected:
  // Registers the worker on first use.
  void SendTelemetry(const std::string& worker_id, float doubt, bool failed = false) {
    if (arbiter_.GetLatestView(worker_id) == nullptr) {
      arbiter_.AddWorker(worker_id, /*accepts_operator=*/true, sink_);
    }
    v1::WorkerTelemetry telemetry;
    telemetry.mutable_view()->set_doubt(doubt);
    telemetry.mutable_view()->set_failed(failed);
    telemetry.set_reward(6);
    telemetry.set_expert_steps(1);
    arbiter_.HandleTelemetry(worker_id, telemetry);
  }

  // The operator is available, and takes control of `worker_id` unless it is empty.
  absl::StatusOr<v1::DriveResponse> SendDriveRequest(const std::string& operator_id, double seconds,
                                                     const std::string& worker_id = "") {
    v1::DriveRequest request;
    request.set_person(operator_id);
    request.set_sequence(++sequence_);
    request.set_available(true);
    request.set_worker(worker_id);
    (*request.mutable_inputs())["Space"] = 1;
    return arbiter_.HandleDriveRequest(request, absl::UnixEpoch() + absl::Seconds(seconds));
  }

  std::shared_ptr<RecordingSink> sink_ = std::make_shared<RecordingSink>();
  OperatorArbiter arbiter_{MakeControls(), Discrete(2)};
  int sequence_ = 0;
};

TEST_F(OperatorArbiterTest, OffersByFailureThenDoubtAndHoldsTheOffer) {
  arbiter_.SetUrgencyThreshold(1);
  SendTelemetry("a", 0.2);
  SendTelemetry("b", 2);
  SendTelemetry("c", 0.1, /*failed=*/true);
  EXPECT_EQ(SendDriveRequest("first", 0)->offer(), "c");
  EXPECT_EQ(SendDriveRequest("second", 0)->offer(), "b");
  SendTelemetry("c", 0.1);
  SendTelemetry("a", 0.9);
  EXPECT_EQ(SendDriveRequest("first", 0.4)->offer(), "c");
  EXPECT_FALSE(SendDriveRequest("first", 0.6)->urgent());
  EXPECT_EQ(SendDriveRequest("first", 0.6)->offer(), "a");
  // An urgent worker preempts an offer that is not urgent.
  SendTelemetry("c", 3);
  EXPECT_EQ(SendDriveRequest("first", 0.7)->offer(), "c");

  v1::Fleet fleet;
  arbiter_.AnnotateFleet(fleet, absl::UnixEpoch());
  EXPECT_DOUBLE_EQ(fleet.return_on_human_effort(), 2.0 / 3 * 36 / (1 + 6));
}

TEST_F(OperatorArbiterTest, IgnoresAReorderedRequest) {
  SendTelemetry("a", 0);
  CHECK_OK(SendDriveRequest("first", 0, "a").status());
  sequence_ = 5;
  CHECK_OK(SendDriveRequest("first", 0).status());
  sequence_ = 2;
  EXPECT_FALSE(SendDriveRequest("first", 0, "a")->in_control());
  EXPECT_THAT(sink_->kinds,
              ElementsAre(v1::OperatorCommand::DRIVE, v1::OperatorCommand::HAND_BACK));
}

TEST_F(OperatorArbiterTest, ErrorsSayWhyAWorkerCannotBeControlled) {
  SendTelemetry("a", 0);
  arbiter_.AddWorker("b", /*accepts_operator=*/false, sink_);
  CHECK_OK(SendDriveRequest("first", 0, "a").status());
  EXPECT_EQ(GetErrorMessage(SendDriveRequest("second", 0, "a")),
            "worker 'a' is controlled by another operator");
  EXPECT_EQ(GetErrorMessage(SendDriveRequest("second", 0, "b")),
            "worker 'b' was not started with --operator");
  EXPECT_THAT(GetErrorMessage(SendDriveRequest("second", 0, "c")),
              HasSubstr("worker 'c' is not connected"));
}

TEST_F(OperatorArbiterTest, ReleasesTheWorkerOfATimedOutOperatorWithoutHandingBack) {
  SendTelemetry("a", 0);
  CHECK_OK(SendDriveRequest("first", 0, "a").status());
  EXPECT_TRUE(SendDriveRequest("second", 1.1, "a")->in_control());
  EXPECT_THAT(sink_->kinds, ElementsAre(v1::OperatorCommand::DRIVE, v1::OperatorCommand::DRIVE));
}

TEST_F(OperatorArbiterTest, LimitsOperatorsToThoseWhoHaveNotTimedOut) {
  for (int i = 0; i < 1000; ++i) CHECK_OK(SendDriveRequest(std::to_string(i), 0).status());
  EXPECT_THAT(GetErrorMessage(SendDriveRequest("last", 0)), HasSubstr("limit of 1000 operators"));
  EXPECT_TRUE(SendDriveRequest("last", 2).ok());
}

TEST_F(OperatorArbiterTest, AnInputHeldThroughAStopNeedsANewPress) {
  SendTelemetry("a", 0);
  CHECK_OK(SendDriveRequest("first", 0, "a").status());
  v1::WorkerTelemetry telemetry;
  telemetry.mutable_view()->set_stop_number(1);
  arbiter_.HandleTelemetry("a", telemetry);
  EXPECT_FALSE(SendDriveRequest("first", 5, "a")->in_control());
  // This operator's earlier requests were received before a restart.
  EXPECT_FALSE(SendDriveRequest("second", 5, "a")->in_control());
  CHECK_OK(SendDriveRequest("first", 5).status());
  EXPECT_THAT(sink_->kinds, ElementsAre(v1::OperatorCommand::DRIVE));
  EXPECT_TRUE(SendDriveRequest("first", 7, "a")->in_control());
}

}  // namespace
}  // namespace daggerfleet
