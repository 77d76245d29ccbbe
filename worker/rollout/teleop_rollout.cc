#include "daggerfleet/worker/rollout/teleop_rollout.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/view.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/worker/rollout/episode.h"
#include "daggerfleet/worker/rollout/recorded_step.h"

namespace daggerfleet {
namespace {

using Clock = TeleopClient::Clock;

class TeleopLoop {
 public:
  TeleopLoop(const v1::Spaces& spaces, const v1::Config::Controls& controls,
             Environment& environment, WorkerStream& stream, TeleopClient& teleop,
             std::stop_token stop)
      : spaces_(spaces),
        safe_action_(controls.safe().begin(), controls.safe().end()),
        step_period_(absl::ToChronoNanoseconds(absl::Seconds(1 / controls.rate()))),
        environment_(environment),
        stream_(stream),
        teleop_(teleop),
        stop_(std::move(stop)),
        builder_(spaces) {}

  absl::StatusOr<Contribution> Run() {
    absl::Status status;
    while (status.ok() && IsActive()) {
      // The first notice says whether the run is paused.
      if (state_.first_seed && state_.has_notice) {
        status = RunControlCycle(*state_.first_seed);
      } else {
        stream_.WaitForUpdate(state_);
      }
      status.Update(stream_.UpdateState(state_));
    }
    // Without a final safe action, a real robot would keep executing the previous one.
    if (episode_ && !needs_reset_) {
      status.Update(ExecuteCommand(*episode_, {.mode = ControlMode::kSafetyStop},
                                   RunPolicy(*episode_).value_or(std::nullopt)));
    }
    FlushRows();
    ABSL_RETURN_IF_ERROR(status);
    return contribution_;
  }

 private:
  bool IsActive() const {
    return !stop_.stop_requested() && state_.phase == v1::RunStatus::COLLECTING;
  }

  // Returns nullopt if the episode has no policy.
  absl::StatusOr<std::optional<Decision>> RunPolicy(const Episode& episode) const {
    if (!policy_) return std::nullopt;
    return policy_->Act(episode.observation(), episode.previous_action());
  }

  int64_t policy_version() const { return policy_ ? policy_->version() : 0; }

  // Sends telemetry, waits until the next step is due, and executes it.
  absl::Status RunControlCycle(int64_t first_seed) {
    // A reset may move the robot, so during a safety stop it waits for an operator.
    const bool is_stopped = last_mode_ == ControlMode::kSafetyStop || state_.paused;
    if (!episode_ || (needs_reset_ && !is_stopped)) {
      ++episode_number_;
      ABSL_ASSIGN_OR_RETURN(episode_, Episode::Start(environment_, first_seed + episode_number_,
                                                     GetEpisodeLimits(state_)));
      needs_reset_ = false;
    }
    Episode& episode = episode_.value();
    // A new version starts only with an episode, so that it never surprises the operator.
    if (episode.result().steps() == 0) policy_ = state_.policy;
    ABSL_ASSIGN_OR_RETURN(std::optional<Decision> decision, RunPolicy(episode));
    ABSL_ASSIGN_OR_RETURN(v1::View view, episode.MakeView(spaces_, teleop_.IsWatched()));
    view.set_driver(ToDriver(last_mode_));
    view.set_failed(last_outcome_.failed);
    view.set_version(policy_version());
    view.set_doubt(decision ? decision->doubt : 0);
    teleop_.StampView(next_step_time_, view);
    teleop_.SendTelemetry(std::move(view), std::exchange(last_outcome_.reward, 0));

    ABSL_RETURN_IF_ERROR(WaitForStep());
    if (!IsActive()) return absl::OkStatus();
    if (!policy_) decision.reset();
    const Clock::time_point now = Clock::now();
    // Keep a fixed rate, without a burst of steps to catch up after a delay.
    next_step_time_ = std::max(std::min(next_step_time_, now) + step_period_, now);
    ABSL_RETURN_IF_ERROR(ExecuteCommand(episode, teleop_.TakeCommand(), decision));

    const bool flush_is_due =
        now + step_period_ - last_flush_time_ >= absl::ToChronoMilliseconds(kFlushInterval);
    if (flush_is_due || builder_.full()) FlushRows();
    return absl::OkStatus();
  }

  // Returns early if the loop must end, the worker stops, or the policy is withdrawn.
  absl::Status WaitForStep() {
    for (bool is_due = false; !is_due && IsActive();) {
      is_due = teleop_.WaitForStep(next_step_time_);
      ABSL_RETURN_IF_ERROR(stream_.UpdateState(state_));
      teleop_.SetSuspended(state_.paused || stream_.IsOutboxFull());
      if (policy_ && !state_.policy) {
        policy_.reset();
        is_due = true;
      }
    }
    return absl::OkStatus();
  }

  // Empty `elements` select the episode's last executed action, or nullopt if there is none.
  std::optional<Value> MakeAction(const Episode& episode, std::span<const double> elements) const {
    if (!elements.empty()) return MakeValue(spaces_.action(), elements);
    if (episode.previous_action() == nullptr) return std::nullopt;
    return *episode.previous_action();
  }

  // Returns nullopt if the environment must not be stepped.
  absl::StatusOr<std::optional<Value>> SelectAction(const Episode& episode,
                                                    const TeleopCommand& command,
                                                    const std::optional<Decision>& decision) const {
    if (command.mode == ControlMode::kPolicy && decision) return std::optional(decision->action);
    if (command.mode != ControlMode::kExpert) return MakeAction(episode, safe_action_);
    if (const int64_t expected = GetElementCount(spaces_.action());
        !command.action.empty() && std::ssize(command.action) != expected) {
      return InvalidArgument("the operator's action: expected %d elements, got %d", expected,
                             command.action.size());
    }
    return MakeAction(episode, command.action);
  }

  absl::Status ExecuteCommand(Episode& episode, const TeleopCommand& command,
                              const std::optional<Decision>& decision) {
    last_mode_ =
        command.mode == ControlMode::kPolicy && !decision ? ControlMode::kStandby : command.mode;
    if (needs_reset_) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const std::optional<Value> action,
                          SelectAction(episode, command, decision));
    if (!action) return absl::OkStatus();
    const bool is_label = command.mode == ControlMode::kExpert;
    const StepInput input{.action = *action,
                          .label = is_label ? &*action : nullptr,
                          .decision = decision ? &*decision : nullptr,
                          .expert_in_control = is_label,
                          .policy_version = decision ? policy_version() : 0,
                          .episode_number = episode_number_,
                          .control_mode = last_mode_};
    const bool should_record = is_label || !stream_.IsOutboxFull();
    const StepResult result =
        ExecuteAndRecordStep(episode, input, should_record ? &builder_ : nullptr);
    last_outcome_ = result.outcome;
    if (result.outcome.ended()) {
      const v1::EpisodeResult episode_result = episode.result();
      // The step failed or reached a limit, but the robot may still be moving. The safe action is
      // not recorded, because the step's row has already truncated the episode.
      if (const std::optional<Value> safe_action = MakeAction(episode, safe_action_);
          safe_action && !episode.has_ended()) {
        episode.Step(*safe_action).IgnoreError();
      }
      FlushRows(result.environment_status.ok() ? &episode_result : nullptr);
      needs_reset_ = true;
    }
    ABSL_RETURN_IF_ERROR(result.recording_status);
    return result.environment_status;
  }

  void FlushRows(const v1::EpisodeResult* episode_result = nullptr) {
    last_flush_time_ = Clock::now();
    if (builder_.rows() == 0) return;
    v1::Batch batch = builder_.Take();
    if (episode_result != nullptr) *batch.add_results() = *episode_result;
    contribution_.steps += batch.rows();
    contribution_.labels += CountLabels(batch);
    stream_.SendBatch(std::move(batch));
  }

  const v1::Spaces& spaces_;
  const std::vector<double> safe_action_;  // Empty with `controls.safe_hold`.
  const Clock::duration step_period_;
  Environment& environment_;
  WorkerStream& stream_;
  TeleopClient& teleop_;
  const std::stop_token stop_;

  ServerState state_;
  std::optional<Policy> policy_;  // Of the current episode.
  std::optional<Episode> episode_;
  bool needs_reset_ = false;  // `episode_` is over, and only provides the view.
  int64_t episode_number_ = -1;
  ControlMode last_mode_ = ControlMode::kStandby;
  Outcome last_outcome_;
  BatchBuilder builder_;
  Contribution contribution_;
  Clock::time_point next_step_time_;
  Clock::time_point last_flush_time_;
};

}  // namespace

absl::StatusOr<Contribution> RunTeleopRollout(const v1::Run& run, Environment& environment,
                                              WorkerStream& stream, TeleopClient& teleop,
                                              const std::stop_token& stop) {
  v1::Config::Controls controls = run.config().controls();
  if (run.spaces().action().kind() == v1::Field::BOX && controls.safe().empty() &&
      !controls.safe_hold()) {
    return InvalidArgument(
        "controls.safe: run '%s' has a Box action and no safe action, and zero would move a "
        "position-controlled robot; create the run with the action that stops the robot, or with "
        "`hold` to repeat the last action",
        run.config().name());
  }
  FillControlDefaults(run.spaces().action(), controls);
  return TeleopLoop(run.spaces(), controls, environment, stream, teleop, stop).Run();
}

}  // namespace daggerfleet
