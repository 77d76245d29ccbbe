#include "daggerfleet/client/cpp/takeover_state.h"

#include <algorithm>
#include <utility>

namespace daggerfleet {
namespace {

double ToSeconds(TakeoverState::Clock::time_point time) {
  return std::chrono::duration<double>(time.time_since_epoch()).count();
}

}  // namespace

void TakeoverState::HandleCommand(const v1::OperatorCommand& command, Clock::time_point now) {
  StopIfTimedOut(now);
  const bool has_unexecuted_stop = stop_number_ != executed_stop_number_;
  if (is_suspended_ || has_unexecuted_stop || command.stop_number() != stop_number_) return;
  const bool is_stale =
      command.has_view_expiry_time() && ToSeconds(now) > command.view_expiry_time();
  if (command.kind() != v1::OperatorCommand::DRIVE) {
    if (!is_stale) mode_ = ControlMode::kPolicy;
  } else if (is_stale) {
    Stop();
  } else {
    if (std::exchange(mode_, ControlMode::kExpert) != ControlMode::kExpert) {
      has_new_takeover_ = true;
    }
    last_input_time_ = now;
    action_.assign(command.action().begin(), command.action().end());
  }
}

void TakeoverState::SetSuspended(bool is_suspended) {
  if (std::exchange(is_suspended_, is_suspended) != is_suspended) Stop();
}

TakeoverState::Clock::time_point TakeoverState::GetStepTime(
    Clock::time_point scheduled_time) const {
  if (stop_number_ != executed_stop_number_) return {};
  if (mode_ != ControlMode::kExpert) return scheduled_time;
  return std::min(scheduled_time, last_input_time_ + kInputTimeout);
}

TeleopCommand TakeoverState::TakeCommand(Clock::time_point now) {
  StopIfTimedOut(now);
  executed_stop_number_ = stop_number_;
  if (std::exchange(has_new_takeover_, false) || mode_ == ControlMode::kExpert) {
    return {.mode = ControlMode::kExpert, .action = action_};
  }
  return {.mode = mode_};
}

void TakeoverState::StampView(Clock::time_point next_step_time, v1::View& view) const {
  view.set_stop_number(executed_stop_number_);
  view.set_expiry_time(ToSeconds(next_step_time + kViewTimeout));
}

void TakeoverState::Stop() {
  mode_ = ControlMode::kSafetyStop;
  has_new_takeover_ = false;
  ++stop_number_;
}

void TakeoverState::StopIfTimedOut(Clock::time_point now) {
  if (mode_ == ControlMode::kExpert && now >= last_input_time_ + kInputTimeout) Stop();
}

}  // namespace daggerfleet
