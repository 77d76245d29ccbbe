#include "daggerfleet/client/cpp/teleop_client.h"

#include <algorithm>
#include <utility>

#include "daggerfleet/client/cpp/channel.h"
#include "daggerfleet/v1/console.grpc.pb.h"

namespace daggerfleet {
namespace {

// How long one telemetry request keeps the worker watched.
constexpr std::chrono::seconds kWatchDuration{2};
constexpr std::chrono::milliseconds kPollInterval{50};
constexpr absl::Duration kReconnectDelay = absl::Milliseconds(100);

}  // namespace

// The state of one Attend call.
struct TeleopClient::Connection {
  grpc::ClientContext context;
  bool has_ended = false;  // Guarded by TeleopClient::mu_.
};

TeleopClient::TeleopClient(const Client& client, const v1::Hello& hello, bool accepts_operator)
    : channel_(client.channel()) {
  *first_message_.mutable_run() = hello.run();
  first_message_.set_worker(hello.stream_id());
  first_message_.set_operated(accepts_operator);
  // A watch-only client is created in response to a telemetry request, so it starts out watched.
  if (!accepts_operator) watch_expiry_ = Clock::now() + kWatchDuration;
  thread_ = std::jthread([this] { RunReconnectLoop(); });
}

TeleopClient::~TeleopClient() {
  const absl::MutexLock lock(mu_);
  is_closing_ = true;
  if (connection_ != nullptr) connection_->context.TryCancel();
}

bool TeleopClient::IsWatched() const {
  const absl::MutexLock lock(mu_);
  return Clock::now() < watch_expiry_;
}

void TeleopClient::SendTelemetry(v1::View view, double reward) {
  const absl::MutexLock lock(mu_);
  unsent_telemetry_.set_reward(unsent_telemetry_.reward() + reward);
  if (view.driver() == v1::View::EXPERT) {
    unsent_telemetry_.set_expert_steps(unsent_telemetry_.expert_steps() + 1);
  }
  *unsent_telemetry_.mutable_view() = std::move(view);
}

bool TeleopClient::WaitForStep(Clock::time_point scheduled_time) {
  const absl::MutexLock lock(mu_);
  const Clock::duration wait = std::min<Clock::duration>(
      takeover_.GetStepTime(scheduled_time) - Clock::now(), kPollInterval);
  if (wait > Clock::duration::zero()) {
    mu_.AwaitWithTimeout(absl::Condition(&is_closing_), absl::FromChrono(wait));
  }
  return Clock::now() >= takeover_.GetStepTime(scheduled_time);
}

void TeleopClient::SetSuspended(bool is_suspended) {
  const absl::MutexLock lock(mu_);
  takeover_.SetSuspended(is_suspended);
}

TeleopCommand TeleopClient::TakeCommand() {
  const absl::MutexLock lock(mu_);
  return takeover_.TakeCommand(Clock::now());
}

void TeleopClient::StampView(Clock::time_point scheduled_time, v1::View& view) const {
  const absl::MutexLock lock(mu_);
  takeover_.StampView(std::max(scheduled_time, Clock::now()), view);
}

void TeleopClient::RunReconnectLoop() {
  for (;;) {
    RunConnection();
    const absl::MutexLock lock(mu_);
    if (mu_.AwaitWithTimeout(absl::Condition(&is_closing_), kReconnectDelay)) return;
  }
}

void TeleopClient::RunConnection() {
  Connection connection;
  if (!channel_->AddCredentials(connection.context).ok()) return;
  connection.context.set_wait_for_ready(true);
  {
    const absl::MutexLock lock(mu_);
    if (is_closing_) return;
    connection_ = &connection;
  }
  const auto stub = v1::Console::NewStub(channel_->transport());
  const auto call = stub->Attend(&connection.context);
  std::jthread writer([&] {
    std::optional<v1::WorkerTelemetry> message = first_message_;
    while (message && call->Write(*message)) message = WaitForTelemetry(connection);
  });
  for (v1::OperatorCommand command; call->Read(&command);) HandleMessage(command);
  {
    const absl::MutexLock lock(mu_);
    connection.has_ended = true;
    connection_ = nullptr;
  }
  writer.join();
  call->Finish();
}

std::optional<v1::WorkerTelemetry> TeleopClient::WaitForTelemetry(const Connection& connection) {
  const auto is_ready = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return connection.has_ended || unsent_telemetry_.has_view();
  };
  const absl::MutexLock lock(mu_, absl::Condition(&is_ready));
  if (connection.has_ended) return std::nullopt;
  return std::exchange(unsent_telemetry_, {});
}

void TeleopClient::HandleMessage(const v1::OperatorCommand& command) {
  const absl::MutexLock lock(mu_);
  if (command.kind() == v1::OperatorCommand::WATCH) {
    watch_expiry_ = Clock::now() + kWatchDuration;
  } else {
    takeover_.HandleCommand(command, Clock::now());
  }
}

}  // namespace daggerfleet
