// The client side of the Attend RPC: sends a worker's telemetry to the dashboard, and receives
// operator commands.

#ifndef DAGGERFLEET_CLIENT_CPP_TELEOP_CLIENT_H_
#define DAGGERFLEET_CLIENT_CPP_TELEOP_CLIENT_H_

#include <memory>
#include <optional>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/client/cpp/client.h"
#include "daggerfleet/client/cpp/takeover_state.h"
#include "daggerfleet/v1/console.pb.h"

namespace daggerfleet {

// Reconnects in the background until it is destroyed. Thread-safe. Only WaitForStep() and the
// destructor block. It reports no errors, because the worker's WorkerStream gets the same ones.
class TeleopClient {
 public:
  using Clock = TakeoverState::Clock;

  // `hello` is that of the worker's WorkerStream. Unless `accepts_operator` is set, dashboard users
  // can watch the worker but not take control.
  TeleopClient(const Client& client, const v1::Hello& hello, bool accepts_operator);
  ~TeleopClient();

  // Returns whether a dashboard user has requested telemetry in the last two seconds.
  bool IsWatched() const ABSL_LOCKS_EXCLUDED(mu_);
  // Queues `view`, replacing any unsent one. Rewards and expert step counts accumulate until sent.
  void SendTelemetry(v1::View view, double reward = 0) ABSL_LOCKS_EXCLUDED(mu_);

  // Returns true once the next step is due: at `scheduled_time`, or earlier if the worker stops.
  // Returns false after 50 ms otherwise, so that the caller can poll other state.
  bool WaitForStep(Clock::time_point scheduled_time) ABSL_LOCKS_EXCLUDED(mu_);
  // See TakeoverState.
  void SetSuspended(bool is_suspended) ABSL_LOCKS_EXCLUDED(mu_);
  TeleopCommand TakeCommand() ABSL_LOCKS_EXCLUDED(mu_);
  void StampView(Clock::time_point scheduled_time, v1::View& view) const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  struct Connection;

  void RunReconnectLoop() ABSL_LOCKS_EXCLUDED(mu_);
  // Makes one Attend call and reads from it until it ends.
  void RunConnection() ABSL_LOCKS_EXCLUDED(mu_);
  // Returns nullopt once `connection` has ended.
  std::optional<v1::WorkerTelemetry> WaitForTelemetry(const Connection& connection)
      ABSL_LOCKS_EXCLUDED(mu_);
  void HandleMessage(const v1::OperatorCommand& command) ABSL_LOCKS_EXCLUDED(mu_);

  const std::shared_ptr<const Channel> channel_;
  v1::WorkerTelemetry first_message_;  // Identifies the worker on each connection.

  mutable absl::Mutex mu_;
  Connection* connection_ ABSL_GUARDED_BY(mu_) = nullptr;  // Owned by RunConnection().
  bool is_closing_ ABSL_GUARDED_BY(mu_) = false;
  v1::WorkerTelemetry unsent_telemetry_ ABSL_GUARDED_BY(mu_);
  Clock::time_point watch_expiry_ ABSL_GUARDED_BY(mu_);
  TakeoverState takeover_ ABSL_GUARDED_BY(mu_);

  std::jthread thread_;  // Declared last, so that it is joined first.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CLIENT_CPP_TELEOP_CLIENT_H_
