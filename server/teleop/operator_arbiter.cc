#include "daggerfleet/server/teleop/operator_arbiter.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/teleop/controls.h"

namespace daggerfleet {
namespace {

// An operator who sends no request for this long is removed, which releases their worker.
constexpr absl::Duration kOperatorTimeout = absl::Seconds(1);
constexpr absl::Duration kImageRequestInterval = absl::Milliseconds(500);
constexpr size_t kMaxOperators = 1000;
constexpr size_t kMaxTimedOutOperators = 10 * kMaxOperators;

// A worker's need for an operator, as in Fleet-DAgger (Hoque et al., 2022). The fields are compared
// in order.
struct Priority {
  bool is_stopped = false;
  bool has_failed = false;
  double doubt = 0;

  auto operator<=>(const Priority&) const = default;
};

v1::OperatorCommand MakeCommand(v1::OperatorCommand::Kind kind, int64_t stop_number = 0,
                                std::optional<double> view_expiry_time = std::nullopt,
                                const std::vector<double>& action = {}) {
  v1::OperatorCommand command;
  command.set_kind(kind);
  command.set_stop_number(stop_number);
  if (view_expiry_time) command.set_view_expiry_time(*view_expiry_time);
  command.mutable_action()->Assign(action.begin(), action.end());
  return command;
}

}  // namespace

void OperatorArbiter::AddWorker(const std::string& worker_id, bool accepts_operator,
                                std::shared_ptr<CommandSink> sink) {
  workers_[worker_id] = {.sink = std::move(sink), .accepts_operator = accepts_operator};
  peak_worker_count_ = std::max(peak_worker_count_, CountOperableWorkers());
}

void OperatorArbiter::RemoveWorker(const std::string& worker_id, const CommandSink& sink) {
  const auto it = workers_.find(worker_id);
  if (it != workers_.end() && it->second.sink.get() == &sink) workers_.erase(it);
}

void OperatorArbiter::HandleTelemetry(const std::string& worker_id, v1::WorkerTelemetry telemetry) {
  const auto it = workers_.find(worker_id);
  if (it == workers_.end() || !telemetry.has_view()) return;
  WorkerState& worker = it->second;
  worker.view = std::move(*telemetry.mutable_view());
  worker.view.set_number(++last_view_number_);
  if (!worker.accepts_operator) return;
  total_reward_ += telemetry.reward();
  human_step_count_ += telemetry.expert_steps();
}

bool OperatorArbiter::RequestImages(const std::string& worker_id, absl::Time now) {
  const auto it = workers_.find(worker_id);
  if (it == workers_.end()) return false;
  WorkerState& worker = it->second;
  if (now - worker.last_image_request_time >= kImageRequestInterval) {
    worker.last_image_request_time = now;
    worker.sink->SendCommand(MakeCommand(v1::OperatorCommand::WATCH));
  }
  return true;
}

const v1::View* OperatorArbiter::GetLatestView(const std::string& worker_id) const {
  const auto it = workers_.find(worker_id);
  return it == workers_.end() || it->second.view.number() == 0 ? nullptr : &it->second.view;
}

absl::StatusOr<v1::DriveResponse> OperatorArbiter::HandleDriveRequest(
    const v1::DriveRequest& request, absl::Time now) {
  if (request.person().empty() || std::ssize(request.person()) > kMaxNameBytes) {
    return InvalidArgument("person: expected 1 to %d bytes, got %d", kMaxNameBytes,
                           request.person().size());
  }
  RemoveTimedOutOperators(now);
  ABSL_ASSIGN_OR_RETURN(OperatorState* const operator_state, GetOrAddOperator(request));
  OperatorState& state = *operator_state;
  peak_operator_count_ = std::max(peak_operator_count_, static_cast<int>(operators_.size()));
  if (request.sequence() > state.last_sequence) {
    state.last_sequence = request.sequence();
    state.last_request_time = now;
    ABSL_RETURN_IF_ERROR(ApplyInputs(request, state));
    UpdateOffer(request.available(), state, now);
  }
  v1::DriveResponse response;
  response.set_in_control(!state.controlled_worker_id.empty());
  response.set_offer(state.offer.worker_id);
  response.set_urgent(state.offer.is_urgent && !state.offer.worker_id.empty());
  return response;
}

absl::StatusOr<OperatorArbiter::OperatorState*> OperatorArbiter::GetOrAddOperator(
    const v1::DriveRequest& request) {
  if (const auto it = operators_.find(request.person()); it != operators_.end()) return &it->second;
  if (operators_.size() >= kMaxOperators) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("the run has reached its limit of %d operators", kMaxOperators));
  }
  OperatorState& state = operators_[request.person()];
  if (auto node = timed_out_operators_.extract(request.person())) {
    state = std::move(node.mapped());
  } else if (request.sequence() > 1) {
    // Earlier requests went to another server process, so a held input may predate any stop.
    state.press = {.worker_id = request.worker(), .stop_number = 0};
  }
  return &state;
}

int64_t OperatorArbiter::GetStopNumber(const std::string& worker_id) const {
  const v1::View* view = GetLatestView(worker_id);
  return view == nullptr ? 0 : view->stop_number();
}

std::optional<double> OperatorArbiter::GetViewExpiryTime(const v1::DriveRequest& request,
                                                         const std::string& worker_id) const {
  if (request.has_view_expiry_time() && request.worker() == worker_id) {
    return request.view_expiry_time();
  }
  const v1::View* view = GetLatestView(worker_id);
  return view == nullptr ? std::nullopt : std::optional(view->expiry_time());
}

absl::Status OperatorArbiter::ApplyInputs(const v1::DriveRequest& request, OperatorState& state) {
  const std::string& worker_id = request.worker();
  const bool takes_control = !worker_id.empty() && IsTakeoverPressed(controls_, request.inputs());
  const std::string previous_worker_id = std::exchange(state.controlled_worker_id, "");
  if (state.press && (!takes_control || state.press->worker_id != worker_id)) {
    if (const auto previous = workers_.find(previous_worker_id); previous != workers_.end()) {
      // A DRIVE with an expired view stops the worker before another operator can take it over.
      previous->second.sink->SendCommand(
          request.input_lost()
              ? MakeCommand(v1::OperatorCommand::DRIVE, state.press->stop_number,
                            /*view_expiry_time=*/0, MapInputsToAction(controls_, action_field_, {}))
              : MakeCommand(v1::OperatorCommand::HAND_BACK, state.press->stop_number,
                            GetViewExpiryTime(request, previous_worker_id)));
    }
    state.press.reset();
  }
  if (!takes_control && !request.hand_back()) return absl::OkStatus();

  const int64_t latest_stop_number = GetStopNumber(worker_id);
  int64_t stop_number = state.press ? state.press->stop_number : latest_stop_number;
  if (request.has_stop_number()) stop_number = request.stop_number();
  if (takes_control) state.press = {.worker_id = worker_id, .stop_number = stop_number};

  const auto it = workers_.find(worker_id);
  if (it == workers_.end()) {
    return absl::FailedPreconditionError(
        absl::StrFormat("worker '%s' is not connected for teleoperation", worker_id));
  }
  const WorkerState& worker = it->second;
  if (!worker.accepts_operator) {
    return absl::FailedPreconditionError(
        absl::StrFormat("worker '%s' was not started with --operator", worker_id));
  }
  if (std::ranges::contains(operators_ | std::views::values, worker_id,
                            &OperatorState::controlled_worker_id)) {
    return absl::FailedPreconditionError(
        absl::StrFormat("worker '%s' is controlled by another operator", worker_id));
  }
  // The worker would ignore the command, and other operators must be able to take control.
  if (stop_number < latest_stop_number) return absl::OkStatus();
  const std::optional<double> expiry_time = GetViewExpiryTime(request, worker_id);
  if (takes_control) {
    state.controlled_worker_id = worker_id;
    worker.sink->SendCommand(
        MakeCommand(v1::OperatorCommand::DRIVE, stop_number, expiry_time,
                    MapInputsToAction(controls_, action_field_, request.inputs())));
  } else {
    worker.sink->SendCommand(MakeCommand(v1::OperatorCommand::HAND_BACK, stop_number, expiry_time));
  }
  return absl::OkStatus();
}

void OperatorArbiter::UpdateOffer(bool is_available, OperatorState& state, absl::Time now) {
  Offer& offer = state.offer;
  if (!is_available) {
    offer.worker_id.clear();
    return;
  }
  if (!state.controlled_worker_id.empty()) {
    offer.worker_id = state.controlled_worker_id;
    return;
  }
  // An offer lasts for `hold_seconds`, unless its worker disconnects, or it is not urgent and an
  // urgent one preempts it.
  Offer candidate = SelectOffer(state, now);
  if (!workers_.contains(offer.worker_id) || (candidate.is_urgent && !offer.is_urgent) ||
      now - offer.start_time >= absl::Seconds(controls_.hold_seconds())) {
    offer = std::move(candidate);
  }
}

// Selects the worker with the highest priority that no other operator controls or was offered.
OperatorArbiter::Offer OperatorArbiter::SelectOffer(const OperatorState& state, absl::Time now) {
  absl::flat_hash_set<std::string_view> assigned_ids;
  for (const OperatorState& other : operators_ | std::views::values) {
    if (&other == &state) continue;
    assigned_ids.insert(other.controlled_worker_id);
    assigned_ids.insert(other.offer.worker_id);
  }
  std::string selected_id;
  Priority max_priority{.doubt = -1};
  for (const auto& [worker_id, worker] : workers_) {
    if (!worker.accepts_operator || assigned_ids.contains(worker_id)) continue;
    // With random allocation, every offer is urgent.
    const Priority priority =
        controls_.allocation() == v1::Config::Controls::RANDOM
            ? Priority{.is_stopped = true, .has_failed = true, .doubt = random_.Uniform()}
            : Priority{.is_stopped = worker.view.driver() >= v1::View::WAITING,
                       .has_failed = worker.view.failed(),
                       .doubt = worker.view.doubt()};
    if (priority > max_priority) {
      max_priority = priority;
      selected_id = worker_id;
    }
  }
  return {.worker_id = selected_id,
          .is_urgent = max_priority >= Priority{.doubt = urgency_threshold_},
          .start_time = now};
}

void OperatorArbiter::AnnotateFleet(v1::Fleet& fleet, absl::Time now) {
  RemoveTimedOutOperators(now);
  for (v1::Fleet::Worker& worker : *fleet.mutable_workers()) {
    const auto it = workers_.find(worker.id());
    if (it == workers_.end() || !it->second.accepts_operator) continue;
    worker.set_operated(true);
    worker.set_driver(it->second.view.driver());
    worker.set_doubt(it->second.view.doubt());
  }
  *fleet.mutable_controls() = controls_;
  fleet.set_people(static_cast<int32_t>(operators_.size()));
  fleet.set_robots(CountOperableWorkers());
  fleet.set_reward(total_reward_);
  fleet.set_human_steps(human_step_count_);
  if (peak_operator_count_ == 0 || peak_worker_count_ == 0) return;
  fleet.set_return_on_human_effort(total_reward_ * peak_operator_count_ / peak_worker_count_ /
                                   static_cast<double>(1 + human_step_count_));
}

// No HAND_BACK is sent: a worker stops by itself when commands cease, and must stay stopped until
// an operator has checked it.
void OperatorArbiter::RemoveTimedOutOperators(absl::Time now) {
  for (auto it = operators_.begin(); it != operators_.end();) {
    const auto entry = it++;
    OperatorState& state = entry->second;
    if (now - state.last_request_time <= kOperatorTimeout) continue;
    state.controlled_worker_id.clear();
    state.offer = {};
    if (timed_out_operators_.size() >= kMaxTimedOutOperators) timed_out_operators_.clear();
    timed_out_operators_.insert(operators_.extract(entry));
  }
}

int OperatorArbiter::CountOperableWorkers() const {
  return static_cast<int>(
      std::ranges::count_if(workers_ | std::views::values, &WorkerState::accepts_operator));
}

}  // namespace daggerfleet
