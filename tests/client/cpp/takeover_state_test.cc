#include "daggerfleet/client/cpp/takeover_state.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace daggerfleet {
namespace {

TakeoverState::Clock::time_point AtMillisecond(int millisecond) {
  return TakeoverState::Clock::time_point(std::chrono::milliseconds(millisecond));
}

v1::OperatorCommand MakeDriveCommand(int stop_number = 0) {
  v1::OperatorCommand command;
  command.set_kind(v1::OperatorCommand::DRIVE);
  command.set_stop_number(stop_number);
  command.add_action(0.5);
  return command;
}

v1::OperatorCommand MakeReleaseCommand(int stop_number = 0) {
  v1::OperatorCommand command;
  command.set_kind(v1::OperatorCommand::HAND_BACK);
  command.set_stop_number(stop_number);
  return command;
}

TEST(TakeoverStateTest, InputTimeoutStopsTheWorkerUntilACommandNamesTheStop) {
  TakeoverState state;
  EXPECT_EQ(state.TakeCommand(AtMillisecond(0)).mode, ControlMode::kPolicy);
  state.HandleCommand(MakeDriveCommand(), AtMillisecond(100));
  EXPECT_EQ(state.GetStepTime(AtMillisecond(1000)), AtMillisecond(300));
  EXPECT_EQ(state.TakeCommand(AtMillisecond(299)).mode, ControlMode::kExpert);
  EXPECT_EQ(state.TakeCommand(AtMillisecond(300)).mode, ControlMode::kSafetyStop);
  EXPECT_EQ(state.GetStepTime(AtMillisecond(1000)), AtMillisecond(1000));
  state.HandleCommand(MakeDriveCommand(), AtMillisecond(900));
  state.HandleCommand(MakeReleaseCommand(), AtMillisecond(901));
  EXPECT_EQ(state.TakeCommand(AtMillisecond(1000)).mode, ControlMode::kSafetyStop);
  state.HandleCommand(MakeReleaseCommand(1), AtMillisecond(1001));
  EXPECT_EQ(state.TakeCommand(AtMillisecond(1002)).mode, ControlMode::kPolicy);
}

TEST(TakeoverStateTest, InputTimeoutDuringASlowStepStopsTheWorker) {
  TakeoverState state;
  state.HandleCommand(MakeDriveCommand(), AtMillisecond(100));
  state.HandleCommand(MakeReleaseCommand(), AtMillisecond(400));
  v1::View view;
  state.StampView(AtMillisecond(500), view);
  EXPECT_EQ(view.stop_number(), 0);  // This view does not show the stop yet.
  EXPECT_LE(state.GetStepTime(AtMillisecond(1000)), AtMillisecond(400));
  EXPECT_EQ(state.TakeCommand(AtMillisecond(500)).mode, ControlMode::kSafetyStop);
}

TEST(TakeoverStateTest, DrivingFromAnExpiredViewStopsTheWorker) {
  TakeoverState state;
  v1::View view;
  state.StampView(AtMillisecond(100), view);
  v1::OperatorCommand command = MakeDriveCommand();
  command.set_view_expiry_time(view.expiry_time());
  state.HandleCommand(command, AtMillisecond(1099));
  EXPECT_EQ(state.TakeCommand(AtMillisecond(1100)).mode, ControlMode::kExpert);
  state.HandleCommand(command, AtMillisecond(1101));
  EXPECT_EQ(state.TakeCommand(AtMillisecond(1102)).mode, ControlMode::kSafetyStop);
}

TEST(TakeoverStateTest, APressDuringASuspensionDoesNotOutlastIt) {
  TakeoverState state;
  for (const bool is_suspended : {true, false}) {
    state.SetSuspended(is_suspended);
    EXPECT_EQ(state.TakeCommand(AtMillisecond(0)).mode, ControlMode::kSafetyStop);
    state.HandleCommand(MakeDriveCommand(1), AtMillisecond(0));
    EXPECT_EQ(state.TakeCommand(AtMillisecond(0)).mode, ControlMode::kSafetyStop);
  }
  state.HandleCommand(MakeDriveCommand(2), AtMillisecond(0));
  EXPECT_EQ(state.TakeCommand(AtMillisecond(0)).mode, ControlMode::kExpert);
}

TEST(TakeoverStateTest, TakeoverBetweenStepsControlsOneStep) {
  TakeoverState state;
  state.HandleCommand(MakeDriveCommand(), AtMillisecond(10));
  state.HandleCommand(MakeReleaseCommand(), AtMillisecond(20));
  const TeleopCommand command = state.TakeCommand(AtMillisecond(100));
  EXPECT_EQ(command.mode, ControlMode::kExpert);
  EXPECT_THAT(command.action, ::testing::ElementsAre(0.5));
  EXPECT_EQ(state.TakeCommand(AtMillisecond(200)).mode, ControlMode::kPolicy);
}

}  // namespace
}  // namespace daggerfleet
