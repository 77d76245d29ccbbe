// Connects simulated operators, an arbiter and a worker's TakeoverState through links that stall
// and drop messages, and checks every step at which the worker leaves a safety stop.

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "daggerfleet/client/cpp/takeover_state.h"
#include "daggerfleet/server/teleop/controls.h"
#include "daggerfleet/server/teleop/operator_arbiter.h"
#include "harness/test_util.h"

namespace daggerfleet {
namespace {

constexpr int kTickMilliseconds = 50;
constexpr int kTicksPerStep = 2;
constexpr int kTicksPerSecond = 1000 / kTickMilliseconds;
constexpr char kWorkerId[] = "robot";

// Delivers messages in order, except while it is stalled.
template <typename Message>
struct Link {
  void InjectFaults(Random& random, int tick) {
    if (random.Uniform() < 0.004)
      stall_end_tick = tick + random.UniformInt(int64_t{6} * kTicksPerSecond);
    if (random.Uniform() < 0.002) queue.clear();
  }

  std::deque<Message> Receive(int tick) {
    return tick < stall_end_tick ? std::deque<Message>() : std::exchange(queue, {});
  }

  std::deque<Message> queue;
  int64_t stall_end_tick = 0;
};

struct CommandLink : CommandSink, Link<v1::OperatorCommand> {
  void SendCommand(v1::OperatorCommand command) override { queue.push_back(std::move(command)); }
};

// Behaves like the dashboard's live page.
struct SimulatedOperator {
  v1::DriveRequest request;
  v1::View view;  // On screen. Its version is the tick at which the worker sent it.
  int64_t last_act_view_tick = -1;  // Of the view on screen at the last press or Hand back.
  Link<v1::DriveRequest> request_link;
  Link<v1::View> view_link;
};

class Simulation {
 public:
  explicit Simulation(int seed) : random_(seed) {
    RestartServer();
    operators_[0].request.set_person("first");
    operators_[1].request.set_person("second");
  }

  void RunTick(int tick) {
    for (SimulatedOperator& simulated : operators_) RunOperator(simulated, tick);
    RunServer(tick);
    RunWorker(tick);
  }

  int ended_stop_count() const { return ended_stop_count_; }

 private:
  bool Occurs(double probability) { return random_.Uniform() < probability; }

  void RestartServer() {
    arbiter_.emplace(ResolveControls({}, Discrete(2)).value(), Discrete(2));
    arbiter_->AddWorker(kWorkerId, /*accepts_operator=*/true, command_link_);
  }

  void RunOperator(SimulatedOperator& simulated, int tick) {
    simulated.view_link.InjectFaults(random_, tick);
    for (const v1::View& view : simulated.view_link.Receive(tick)) simulated.view = view;
    v1::DriveRequest& request = simulated.request;
    request.set_hand_back(false);
    if (request.inputs().empty()) {
      request.set_stop_number(simulated.view.stop_number());
      if (Occurs(0.03)) {
        simulated.last_act_view_tick = simulated.view.version();
        request.set_hand_back(Occurs(0.3));
        request.set_input_lost(false);
        if (!request.hand_back()) (*request.mutable_inputs())["Space"] = 1;
      }
    } else if (Occurs(0.03)) {
      request.clear_inputs();
      request.set_input_lost(Occurs(0.3));
    }
    request.set_worker(kWorkerId);
    request.set_sequence(tick);
    request.set_view_expiry_time(simulated.view.expiry_time());
    std::deque<v1::DriveRequest>& queue = simulated.request_link.queue;
    queue.push_back(request);
    // A browser sends its requests over several connections.
    if (Occurs(0.1)) std::swap(queue.back(), queue[random_.UniformInt(std::ssize(queue))]);
  }

  void RunServer(int tick) {
    if (Occurs(0.002)) RestartServer();
    if (Occurs(0.002)) arbiter_->AddWorker(kWorkerId, /*accepts_operator=*/true, command_link_);
    telemetry_link_.InjectFaults(random_, tick);
    for (const v1::WorkerTelemetry& telemetry : telemetry_link_.Receive(tick)) {
      arbiter_->HandleTelemetry(kWorkerId, telemetry);
    }
    const absl::Time now = absl::FromUnixMillis(int64_t{tick} * kTickMilliseconds);
    for (SimulatedOperator& simulated : operators_) {
      if (const v1::View* view = arbiter_->GetLatestView(kWorkerId)) {
        simulated.view_link.queue = {*view};
      }
      simulated.request_link.InjectFaults(random_, tick);
      for (const v1::DriveRequest& request : simulated.request_link.Receive(tick)) {
        arbiter_->HandleDriveRequest(request, now).IgnoreError();
      }
    }
  }

  void RunWorker(int tick) {
    const TakeoverState::Clock::time_point now(std::chrono::milliseconds(tick * kTickMilliseconds));
    command_link_->InjectFaults(random_, tick);
    for (const v1::OperatorCommand& command : command_link_->Receive(tick)) {
      takeover_.HandleCommand(command, now);
    }
    if (tick % kTicksPerStep != 0) return;
    const bool was_paused = is_paused_;
    if (Occurs(is_paused_ ? 0.1 : 0.005)) is_paused_ = !is_paused_;
    takeover_.SetSuspended(is_paused_);
    const bool is_stopped = takeover_.TakeCommand(now).mode == ControlMode::kSafetyStop;
    if (is_paused_ || was_paused) {
      EXPECT_TRUE(is_stopped) << "tick " << tick;
      stop_tick_ = tick;
    } else if (is_stopped) {
      stop_tick_ = stop_tick_.value_or(tick);
    } else if (stop_tick_) {
      EXPECT_GE(std::max(operators_[0].last_act_view_tick, operators_[1].last_act_view_tick),
                *stop_tick_)
          << "the stop ended at tick " << tick << ", but no operator acted after seeing it";
      stop_tick_.reset();
      ++ended_stop_count_;
    }
    v1::WorkerTelemetry& telemetry = telemetry_link_.queue.emplace_back();
    telemetry.mutable_view()->set_version(tick);
    takeover_.StampView(now, *telemetry.mutable_view());
  }

  Random random_;
  std::array<SimulatedOperator, 2> operators_;
  std::optional<OperatorArbiter> arbiter_;
  const std::shared_ptr<CommandLink> command_link_ = std::make_shared<CommandLink>();
  Link<v1::WorkerTelemetry> telemetry_link_;
  TakeoverState takeover_;
  bool is_paused_ = false;
  std::optional<int> stop_tick_;  // When the current stop began, or its pause ended.
  int ended_stop_count_ = 0;
};

TEST(SafetyStopTest, EndsOnlyAfterAnOperatorWhoHasSeenItActs) {
  int ended_stop_count = 0;
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Simulation simulation(seed);
    for (int tick = 1; tick <= 120 * kTicksPerSecond; ++tick) simulation.RunTick(tick);
    ended_stop_count += simulation.ended_stop_count();
  }
  EXPECT_GT(ended_stop_count, 200);
}

}  // namespace
}  // namespace daggerfleet
