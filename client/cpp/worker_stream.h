// The client side of the Work RPC: a worker's bidirectional stream to the server.

#ifndef DAGGERFLEET_CLIENT_CPP_WORKER_STREAM_H_
#define DAGGERFLEET_CLIENT_CPP_WORKER_STREAM_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "daggerfleet/client/cpp/client.h"
#include "daggerfleet/client/cpp/credit_balance.h"
#include "daggerfleet/client/cpp/outbox.h"
#include "daggerfleet/client/cpp/server_clock.h"

namespace daggerfleet {

// The longest that a worker buffers rows before sending them, and its heartbeat interval.
inline constexpr absl::Duration kFlushInterval = absl::Milliseconds(250);
// How long WorkerStream::Drain() keeps waiting for acks after a stop is requested.
inline constexpr absl::Duration kDrainTimeout = absl::Seconds(5);
// How long a WorkerStream's destructor waits for a graceful close before cancelling the RPC.
inline constexpr absl::Duration kCloseTimeout = absl::Milliseconds(500);

// A snapshot of what the server has sent to a worker.
struct ServerState {
  // Incremented on every ack and grant, and whenever another field changes.
  int64_t revision = 0;
  // Incremented when a connection is lost, which invalidates its credits and its assignment.
  int64_t connection_epoch = 0;
  // The seed of the worker's first episode. Set by the first welcome.
  std::optional<int64_t> first_seed;
  v1::RunStatus::Phase phase = v1::RunStatus::COLLECTING;
  std::string phase_reason;
  // Whether a notice has arrived. Until then, `phase`, `paused` and `label_limit` are unknown.
  // Afterward they keep their values across a disconnection.
  bool has_notice = false;
  bool paused = false;
  // The total number of expert calls at which this worker exhausts its share of the label budget.
  // Unset without a budget.
  std::optional<int64_t> label_limit;
  // With a `label_limit`: how long the worker may collect while it is disconnected.
  double offline_seconds = 0;
  // The run's current settings of these names. 0 means that `max_episode_steps` is unset.
  int32_t max_episode_steps = 0;
  bool stop_on_success = false;
  // The last loadable version of the alias that the worker follows, and the gate for that version.
  // `policy` is reset when the server withdraws it.
  std::optional<Policy> policy;
  v1::Gate gate;
  // An assignment that the worker has not begun, and the version that it specifies.
  std::optional<v1::Assignment> assignment;
  std::optional<Policy> assigned_policy;
  // How many times a dashboard user has requested this worker's telemetry.
  int64_t telemetry_request_count = 0;
};

// Compresses images, sends batches until they are acked, reconnects indefinitely, and loads policy
// versions, all on background threads. A version that cannot be loaded is not an error of the
// stream: it is logged, reported to the server and skipped, as is its assignment. Thread-safe. Only
// WaitForUpdate(), Drain() and the destructor block.
class WorkerStream {
 public:
  // Starts connecting. `client` need not outlive the stream.
  WorkerStream(const Client& client, v1::Hello hello,
               std::unique_ptr<Outbox> outbox = std::make_unique<Outbox>());
  // Returns a stream that identifies itself with `hello`, sends the unacked batches of an orphaned
  // journal, and then disconnects. Call only Drain() on it.
  static absl::StatusOr<std::unique_ptr<WorkerStream>> CreateReplayStream(
      const Client& client, v1::Hello hello, std::unique_ptr<Journal> journal);
  // Unacked batches stay in the journal, or are lost if there is none; call Drain() first.
  ~WorkerStream();

  // Updates the caller's snapshot, which is cheap if nothing has changed. An error is permanent,
  // for example because the server refused the worker or a batch.
  absl::Status UpdateState(ServerState& state) ABSL_LOCKS_EXCLUDED(mu_);
  // Blocks until `state` is out of date, the stream has an error, or kFlushInterval has passed.
  void WaitForUpdate(const ServerState& state) ABSL_LOCKS_EXCLUDED(mu_);

  // Appends `batch` to the outbox, from which it is sent in order.
  void SendBatch(v1::Batch batch) ABSL_LOCKS_EXCLUDED(mu_);
  // Renews the worker's lease if it holds credits or an assignment. Otherwise does nothing.
  void SendHeartbeat() ABSL_LOCKS_EXCLUDED(mu_);
  // Returns whether collection must pause. While it must, logs an error every ten seconds.
  bool IsOutboxFull() const;
  // Returns whether the server is unreachable, or has stopped acking batches.
  bool IsDisconnected() ABSL_LOCKS_EXCLUDED(mu_);

  // Removes the assignment `id` from the server state, and holds its lease until EndAssignment().
  void BeginAssignment(int64_t id) ABSL_LOCKS_EXCLUDED(mu_);
  void EndAssignment() ABSL_LOCKS_EXCLUDED(mu_);

  // See CreditBalance. Send the buffered rows before requesting or returning credits, because the
  // server accounts for the credits spent from the batches that precede the request.
  bool NeedsCredits(int64_t unit) ABSL_LOCKS_EXCLUDED(mu_);
  void RequestCredits(int64_t unit) ABSL_LOCKS_EXCLUDED(mu_);
  void ReturnCredits() ABSL_LOCKS_EXCLUDED(mu_);
  int64_t GetStepAllowance(int64_t unit) ABSL_LOCKS_EXCLUDED(mu_);
  void SpendCredits(int64_t count) ABSL_LOCKS_EXCLUDED(mu_);

  // Blocks until every batch is acked, or for at most kDrainTimeout after `stop` is requested.
  // Returns the stream's permanent error, if it has one.
  // DataLoss: some steps were not acked, or the server has lost batches that it had acked. Either
  // message says how many steps are saved in the journal, and how many are only in memory.
  absl::Status Drain(const std::stop_token& stop) ABSL_LOCKS_EXCLUDED(mu_);

 private:
  struct Connection;
  using MessagePtr = std::shared_ptr<const v1::WorkerMessage>;

  // Returns the end of a message about unacked steps, once the outbox has tried to save them.
  std::string DescribeSavedSteps() const ABSL_LOCKS_EXCLUDED(mu_);

  void RunReconnectLoop() ABSL_LOCKS_EXCLUDED(mu_);
  // Makes one Work call and reads from it until it ends.
  absl::Status RunConnection() ABSL_LOCKS_EXCLUDED(mu_);
  void RunWriter(Connection& connection) ABSL_LOCKS_EXCLUDED(mu_);
  // Returns the next message to write, or null when the writer should close its side.
  absl::StatusOr<MessagePtr> WaitForOutgoingMessage(Connection& connection)
      ABSL_LOCKS_EXCLUDED(mu_);

  absl::Status HandleMessage(Connection& connection, const v1::ServerMessage& message)
      ABSL_LOCKS_EXCLUDED(mu_);
  void HandlePolicyChunk(Connection& connection, const v1::PolicyChunk& chunk)
      ABSL_LOCKS_EXCLUDED(mu_);
  void HandleNotice(Connection& connection, const v1::ServerMessage::Notice& notice)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void HandleWelcome(Connection& connection, const v1::ServerMessage::Welcome& welcome)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status HandleAck(const Connection& connection, const v1::ServerMessage::Ack& ack)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void CloseIfReplayComplete() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const std::shared_ptr<const Channel> channel_;
  const v1::Hello hello_;
  const std::unique_ptr<Outbox> outbox_;

  absl::Mutex mu_;
  ServerState state_ ABSL_GUARDED_BY(mu_);
  absl::Status error_ ABSL_GUARDED_BY(mu_);
  bool is_closing_ ABSL_GUARDED_BY(mu_) = false;
  bool is_closed_ ABSL_GUARDED_BY(mu_) = false;
  Connection* connection_ ABSL_GUARDED_BY(mu_) = nullptr;  // Owned by RunConnection().

  // Copies of the outbox's sequence numbers, so that conditions on `mu_` can wait for them.
  int64_t last_appended_ ABSL_GUARDED_BY(mu_);
  int64_t last_acked_ ABSL_GUARDED_BY(mu_);
  // The expert calls of each unacked batch, by batch number, and of all acked batches.
  std::map<int64_t, int64_t> unacked_label_counts_ ABSL_GUARDED_BY(mu_);
  int64_t acked_label_count_ ABSL_GUARDED_BY(mu_) = 0;
  // Batches that the server acked, but no longer has.
  int64_t lost_batch_count_ ABSL_GUARDED_BY(mu_) = 0;
  // A credit request or a heartbeat, to be written once every appended batch has been written.
  MessagePtr control_message_ ABSL_GUARDED_BY(mu_);
  ServerClock server_clock_ ABSL_GUARDED_BY(mu_);
  CreditBalance balance_ ABSL_GUARDED_BY(mu_);
  bool has_active_assignment_ ABSL_GUARDED_BY(mu_) = false;

  std::jthread thread_;  // Declared last, so that it is joined first.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CLIENT_CPP_WORKER_STREAM_H_
