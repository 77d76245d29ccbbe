#include "daggerfleet/server/coordinator/label_reservations.h"

#include "server/coordinator/run_fixture.h"

namespace daggerfleet {

namespace {

class LabelReservationsTest : public RunTest {
 protected:
  static constexpr int64_t kBudget = 64;

  // Connects two supervisors, each of which knows its share.
  LabelReservationsTest() {
    CreateRun("{method: hg, labels: 64, learner: external, rounds: {labels: 64}}");
    first_ = ConnectSupervisor("first");
    second_ = ConnectSupervisor("second");
    SendHeartbeat(*first_);
  }

  std::shared_ptr<FakeConnection> ConnectSupervisor(std::string_view stream_id) {
    auto connection = Connect(stream_id, /*evaluates=*/false, /*collects_offline=*/true);
    RequestCredits(*connection);
    return connection;
  }

  void SendHeartbeat(const FakeConnection& connection) { CHECK_OK(SendMessage(connection, {})); }

  // Spends credits until the server grants no more.
  void SpendCredits(FakeConnection& connection) {
    v1::Batch batch = MakeOneLabelBatch();
    batch.set_expert_calls(1);
    RequestCredits(connection);
    while (connection.delivered_batch_count < CountGrantedCredits(connection)) {
      DeliverNextBatch(connection, batch);
      if (connection.delivered_batch_count == CountGrantedCredits(connection))
        RequestCredits(connection);
    }
  }

  std::shared_ptr<FakeConnection> first_;
  std::shared_ptr<FakeConnection> second_;
};

TEST_F(LabelReservationsTest, SilentSupervisorKeepsTheShareThatItLastReceived) {
  const int64_t share = GetLastNotice(*second_).remaining_labels();
  ASSERT_GT(share, 0);
  SpendCredits(*first_);
  EXPECT_EQ(GetStatus().labels(), kBudget - share);
}

TEST_F(LabelReservationsTest, ShareOutlivesTheConnectionAndARestartUntilTheLeaseExpires) {
  const int64_t share = GetLastNotice(*second_).remaining_labels();
  ReloadRun();
  const auto reconnected = ConnectSupervisor("first");
  AdvanceClock(absl::Seconds(30));
  SpendCredits(*reconnected);
  EXPECT_EQ(GetStatus().labels(), kBudget - share);
  EXPECT_EQ(GetLastNotice(*reconnected).remaining_labels(), 0);
  EXPECT_EQ(GetLastNotice(*reconnected).offline_seconds(), 60);
  EXPECT_THAT(GetStatus().waiting_reason(), HasSubstr("reserved for disconnected supervisors"));

  AdvanceClock(absl::Seconds(35));
  SpendCredits(*reconnected);
  EXPECT_EQ(GetStatus().labels(), kBudget);
}

TEST_F(LabelReservationsTest, SupervisorThatLeavesReturnsItsShare) {
  RequestCredits(*second_, /*unit=*/0);
  run_->session_manager().HandleDisconnect(*second_, now_);
  SpendCredits(*first_);
  EXPECT_EQ(GetStatus().labels(), kBudget);
}

}  // namespace

}  // namespace daggerfleet
