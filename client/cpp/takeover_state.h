// Decides, from an operator's input and its timing, who controls each step of a worker.

#ifndef DAGGERFLEET_CLIENT_CPP_TAKEOVER_STATE_H_
#define DAGGERFLEET_CLIENT_CPP_TAKEOVER_STATE_H_

#include <chrono>
#include <cstdint>
#include <vector>

#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/v1/console.pb.h"

namespace daggerfleet {

// Who controls one step.
struct TeleopCommand {
  ControlMode mode = ControlMode::kPolicy;
  // For kExpert: the operator's action. If it is empty, repeat the last executed action.
  std::vector<double> action;
};

// Safety stops are numbered, and a command is obeyed only if it names the latest one. Operators
// learn that number from a view that shows the stop, so no command that was issued earlier can end
// it, however long the network has delayed that command.
//
// Not thread-safe. Does no I/O, and takes the time as a parameter.
class TakeoverState {
 public:
  using Clock = std::chrono::steady_clock;
  // An operator's action is valid for this long. Without newer input, the worker stops.
  static constexpr std::chrono::milliseconds kInputTimeout{200};
  // A view expires this long after the step that replaces it is due.
  static constexpr std::chrono::seconds kViewTimeout{1};

  // Applies a command: DRIVE takes or keeps control, and any other kind releases it. If the
  // command's view has expired, DRIVE stops the worker, and other kinds are ignored.
  void HandleCommand(const v1::OperatorCommand& command, Clock::time_point now);

  // A suspended worker is stopped and ignores commands. The end of a suspension is a new stop.
  void SetSuspended(bool is_suspended);

  // Returns when the next step must run: at `scheduled_time`, or earlier if the worker stops first.
  Clock::time_point GetStepTime(Clock::time_point scheduled_time) const;

  // Returns the command for a step that runs at `now`. Its mode is never kStandby. A takeover that
  // both began and ended since the previous call still controls this one step.
  TeleopCommand TakeCommand(Clock::time_point now);

  // Sets `stop_number` and `expiry_time` in the view that shows the result of the last
  // TakeCommand(). `next_step_time` is when the next step is due.
  void StampView(Clock::time_point next_step_time, v1::View& view) const;

 private:
  void Stop();
  void StopIfTimedOut(Clock::time_point now);

  ControlMode mode_ = ControlMode::kPolicy;
  bool is_suspended_ = false;
  bool has_new_takeover_ = false;  // Since the last TakeCommand().
  int64_t stop_number_ = 0;
  int64_t executed_stop_number_ = 0;  // `stop_number_` as of the last TakeCommand().
  Clock::time_point last_input_time_;
  std::vector<double> action_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CLIENT_CPP_TAKEOVER_STATE_H_
