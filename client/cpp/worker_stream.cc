#include "daggerfleet/client/cpp/worker_stream.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/client/cpp/channel.h"
#include "daggerfleet/core/util/errors.h"

namespace daggerfleet {
namespace {

constexpr int kMinReconnectDelayMilliseconds = 20;
constexpr int kReconnectJitterMilliseconds = 200;

absl::Status MakeLostBatchesError(int64_t batch_count) {
  return absl::DataLossError(absl::StrFormat(
      "the server has lost %d batches that it had acked; it may have been restored from a backup",
      batch_count));
}

}  // namespace

// The state of one Work call.
struct WorkerStream::Connection {
  // Queues a PolicyLoadError. An OK status only clears an earlier error.
  void ReportLoadStatus(int64_t version, const absl::Status& status) {
    if (status.ok() && unloadable_version == 0) return;
    unloadable_version = status.ok() ? 0 : version;
    auto message = std::make_shared<v1::WorkerMessage>();
    message->mutable_policy_load_error()->set_version(version);
    message->mutable_policy_load_error()->set_message(status.message());
    unsent_load_error = std::move(message);
  }

  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReaderWriter<v1::WorkerMessage, v1::ServerMessage>> call;
  double hello_time = 0;     // On the steady clock. Only the reader thread uses it.
  std::string policy_bytes;  // The chunks received so far. Only the reader thread uses it.

  // Guarded by WorkerStream::mu_.
  int64_t last_sent = 0;
  bool is_welcomed = false;
  bool has_ended = false;
  int64_t unloadable_version = 0;  // Of the reported PolicyLoadError, or 0.
  MessagePtr unsent_load_error;
};

WorkerStream::WorkerStream(const Client& client, v1::Hello hello, std::unique_ptr<Outbox> outbox)
    : channel_(client.channel()),
      hello_(std::move(hello)),
      outbox_(std::move(outbox)),
      last_appended_(outbox_->GetState().last_appended),
      last_acked_(outbox_->GetState().last_acked),
      thread_([this] { RunReconnectLoop(); }) {}

absl::StatusOr<std::unique_ptr<WorkerStream>> WorkerStream::CreateReplayStream(
    const Client& client, v1::Hello hello, std::unique_ptr<Journal> journal) {
  ABSL_ASSIGN_OR_RETURN(auto outbox, Outbox::Recover(std::move(journal)));
  hello.set_evaluates(false);
  hello.set_collects_offline(false);
  return std::make_unique<WorkerStream>(client, std::move(hello), std::move(outbox));
}

WorkerStream::~WorkerStream() {
  const absl::MutexLock lock(mu_);
  is_closing_ = true;
  // Let the writer send its pending messages and half-close, so that the server receives any
  // returned credits.
  if (connection_ != nullptr && connection_->is_welcomed) {
    mu_.AwaitWithTimeout(absl::Condition(&is_closed_), kCloseTimeout);
  }
  if (connection_ != nullptr) connection_->context.TryCancel();
}

absl::Status WorkerStream::UpdateState(ServerState& state) {
  const absl::MutexLock lock(mu_);
  if (state.revision != state_.revision) state = state_;
  return error_;
}

void WorkerStream::WaitForUpdate(const ServerState& state) {
  const auto has_update = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return state.revision != state_.revision || !error_.ok();
  };
  const absl::MutexLock lock(mu_);
  mu_.AwaitWithTimeout(absl::Condition(&has_update), kFlushInterval);
}

void WorkerStream::SendBatch(v1::Batch batch) {
  const absl::MutexLock lock(mu_);
  const int64_t label_count = batch.expert_calls();
  batch.set_clock_offset(server_clock_.GetOffset(GetSteadyTime(), GetWallTime()));
  last_appended_ = outbox_->Append(std::move(batch));
  unacked_label_counts_[last_appended_] = label_count;
}

void WorkerStream::SendHeartbeat() {
  const absl::MutexLock lock(mu_);
  const bool holds_lease = balance_.credits() > 0 || has_active_assignment_ || state_.assignment;
  if (holds_lease && control_message_ == nullptr) {
    control_message_ = std::make_shared<v1::WorkerMessage>();
  }
}

bool WorkerStream::IsOutboxFull() const {
  const Outbox::State outbox_state = outbox_->GetState();
  LOG_IF_EVERY_N_SEC(ERROR, outbox_state.is_full, 10)
      << "the outbox is full: collection is paused until the server at " << channel_->address()
      << " acks some of its " << outbox_state.unacked_steps << " steps";
  return outbox_state.is_full;
}

bool WorkerStream::IsDisconnected() {
  const absl::MutexLock lock(mu_);
  return connection_ == nullptr || !connection_->is_welcomed || outbox_->GetState().is_stalled;
}

void WorkerStream::BeginAssignment(int64_t id) {
  const absl::MutexLock lock(mu_);
  has_active_assignment_ = true;
  if (state_.assignment && state_.assignment->id() == id) state_.assignment.reset();
  ++state_.revision;
}

void WorkerStream::EndAssignment() {
  const absl::MutexLock lock(mu_);
  has_active_assignment_ = false;
  ++state_.revision;
}

bool WorkerStream::NeedsCredits(int64_t unit) {
  const absl::MutexLock lock(mu_);
  return balance_.NeedsCredits(unit);
}

void WorkerStream::RequestCredits(int64_t unit) {
  const absl::MutexLock lock(mu_);
  control_message_ = std::make_shared<v1::WorkerMessage>(balance_.RequestCredits(unit));
}

void WorkerStream::ReturnCredits() {
  const absl::MutexLock lock(mu_);
  if (std::optional<v1::WorkerMessage> message = balance_.ReturnCredits()) {
    control_message_ = std::make_shared<v1::WorkerMessage>(*std::move(message));
  }
}

int64_t WorkerStream::GetStepAllowance(int64_t unit) {
  const absl::MutexLock lock(mu_);
  return balance_.GetStepAllowance(unit);
}

void WorkerStream::SpendCredits(int64_t count) {
  const absl::MutexLock lock(mu_);
  balance_.SpendCredits(count);
}

absl::Status WorkerStream::Drain(const std::stop_token& stop) {
  const auto is_done = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return last_acked_ == last_appended_ || is_closed_;
  };
  absl::ReleasableMutexLock lock(mu_);
  while (!stop.stop_requested() && !is_done()) {
    mu_.AwaitWithTimeout(absl::Condition(&is_done), kFlushInterval);
  }
  mu_.AwaitWithTimeout(absl::Condition(&is_done), kDrainTimeout);
  const absl::Status error = error_;
  const int64_t lost_batch_count = lost_batch_count_;
  lock.Release();
  if (!error.ok()) return {error.code(), absl::StrCat(error.message(), DescribeSavedSteps())};
  if (const int64_t steps = outbox_->GetState().unacked_steps; steps > 0) {
    return absl::DataLossError(absl::StrFormat("%d steps were not acked by the server at %s%s",
                                               steps, channel_->address(), DescribeSavedSteps()));
  }
  return lost_batch_count == 0 ? absl::OkStatus() : MakeLostBatchesError(lost_batch_count);
}

std::string WorkerStream::DescribeSavedSteps() const {
  if (outbox_->path().empty()) return "";
  const auto [saved_steps, unsaved_steps, status] = outbox_->Save(kDrainTimeout);
  std::string description;
  if (saved_steps > 0) {
    description = absl::StrFormat("; %d steps are saved in %s", saved_steps, outbox_->path());
  }
  if (unsaved_steps > 0) {
    absl::StrAppendFormat(&description, "; %d steps are only in memory, and are lost on exit%s",
                          unsaved_steps, status.ok() ? "" : absl::StrCat(": ", status.message()));
  }
  return description;
}

void WorkerStream::RunReconnectLoop() {
  std::random_device entropy;
  for (;;) {
    const absl::Status status = RunConnection();
    const absl::MutexLock lock(mu_);
    ++state_.connection_epoch;
    ++state_.revision;
    state_.assignment.reset();
    control_message_.reset();
    balance_.HandleDisconnect();
    const bool is_permanent_error = !status.ok() && !absl::IsUnavailable(status);
    if (is_permanent_error) error_.Update(status);
    const absl::Duration delay = absl::Milliseconds(kMinReconnectDelayMilliseconds +
                                                    entropy() % kReconnectJitterMilliseconds);
    is_closed_ = is_permanent_error || mu_.AwaitWithTimeout(absl::Condition(&is_closing_), delay);
    if (is_closed_) return;
    LOG_EVERY_N_SEC(WARNING, 10) << "reconnecting: " << status.message();
  }
}

absl::Status WorkerStream::RunConnection() {
  Connection connection;
  ABSL_RETURN_IF_ERROR(channel_->AddCredentials(connection.context));
  v1::WorkerMessage first_message;
  *first_message.mutable_hello() = hello_;
  {
    const absl::MutexLock lock(mu_);
    CloseIfReplayComplete();
    if (is_closing_) return absl::OkStatus();
    connection.last_sent = last_acked_;
    first_message.mutable_hello()->set_acked(last_acked_);
    connection_ = &connection;
  }
  connection.context.set_wait_for_ready(true);
  connection.call = channel_->stub().Work(&connection.context);
  // Work() has waited for the connection, so the times are current.
  connection.hello_time = GetSteadyTime();
  first_message.mutable_hello()->set_time(GetWallTime());
  connection.call->Write(first_message);
  std::jthread writer([&] { RunWriter(connection); });

  absl::Status status;
  for (v1::ServerMessage message; status.ok() && connection.call->Read(&message);) {
    status = HandleMessage(connection, message);
  }
  if (!status.ok()) connection.context.TryCancel();
  {
    const absl::MutexLock lock(mu_);
    connection.has_ended = true;
  }
  writer.join();
  status.Update(channel_->ConvertStatus(connection.call->Finish()));
  const absl::MutexLock lock(mu_);
  connection_ = nullptr;
  return status;
}

void WorkerStream::RunWriter(Connection& connection) {
  absl::StatusOr<MessagePtr> message = WaitForOutgoingMessage(connection);
  for (; message.ok() && *message != nullptr; message = WaitForOutgoingMessage(connection)) {
    if (!connection.call->Write(**message)) return;
  }
  connection.call->WritesDone();
  const absl::MutexLock lock(mu_);
  error_.Update(message.status());
  if (!message.ok()) is_closing_ = true;
}

absl::StatusOr<WorkerStream::MessagePtr> WorkerStream::WaitForOutgoingMessage(
    Connection& connection) {
  const auto is_ready = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return connection.has_ended || is_closing_ || control_message_ != nullptr ||
           connection.unsent_load_error != nullptr || connection.last_sent < last_appended_;
  };
  absl::ReleasableMutexLock lock(mu_, absl::Condition(&is_ready));
  if (connection.has_ended) return nullptr;
  if (connection.unsent_load_error) return std::exchange(connection.unsent_load_error, nullptr);
  if (connection.last_sent == last_appended_) return std::exchange(control_message_, nullptr);
  const int64_t number = ++connection.last_sent;
  lock.Release();  // Reading the batch may block on the disk.
  return outbox_->ReadMessage(number);
}

absl::Status WorkerStream::HandleMessage(Connection& connection, const v1::ServerMessage& message) {
  if (message.has_policy()) {
    HandlePolicyChunk(connection, message.policy());
    return absl::OkStatus();
  }
  const absl::MutexLock lock(mu_);
  ++state_.revision;
  switch (message.kind_case()) {
    case v1::ServerMessage::kWelcome:
      HandleWelcome(connection, message.welcome());
      break;
    case v1::ServerMessage::kAck:
      return HandleAck(connection, message.ack());
    case v1::ServerMessage::kGrant:
      balance_.AddGrant(message.grant());
      break;
    case v1::ServerMessage::kGate:
      // A gate's thresholds are valid only for the version that they were computed for.
      if (message.gate().version() == (state_.policy ? state_.policy->version() : 0)) {
        state_.gate = message.gate();
      }
      break;
    case v1::ServerMessage::kAssignment:
      state_.assignment = message.assignment();
      if (message.assignment().version() == 0) {
        state_.assigned_policy.reset();
      } else if (!state_.assigned_policy) {  // Its version could not be loaded.
        state_.assignment.reset();
      }
      break;
    case v1::ServerMessage::kNotice:
      HandleNotice(connection, message.notice());
      break;
    case v1::ServerMessage::kWatched:
      ++state_.telemetry_request_count;
      break;
    default:
      break;
  }
  return absl::OkStatus();
}

void WorkerStream::HandlePolicyChunk(Connection& connection, const v1::PolicyChunk& chunk) {
  if (outbox_->is_recovered()) return;  // A replay stream runs no policy.
  connection.policy_bytes += chunk.data();
  if (!chunk.last()) return;
  // Loading the new policy and destroying the old one are slow, so both happen outside the lock.
  absl::StatusOr<Policy> loaded = Policy::FromBytes(std::exchange(connection.policy_bytes, {}));
  const absl::Status status = loaded.status();
  LOG_IF(ERROR, !status.ok()) << "cannot load version " << chunk.version() << ": "
                              << status.message();
  std::optional<Policy> policy;
  if (loaded.ok()) policy = *std::move(loaded);
  const absl::MutexLock lock(mu_);
  ++state_.revision;
  // Loading an older version for an assignment does not clear the error of a newer one.
  if (!status.ok() || !chunk.assigned() || chunk.version() >= connection.unloadable_version) {
    connection.ReportLoadStatus(chunk.version(), status);
  }
  if (chunk.assigned()) {
    // This policy is for the next assignment, so a pending one is superseded and must not use it.
    state_.assignment.reset();
    state_.assigned_policy.swap(policy);
  } else if (policy) {
    state_.gate = chunk.gate();
    state_.policy.swap(policy);
  }
}

void WorkerStream::HandleNotice(Connection& connection, const v1::ServerMessage::Notice& notice) {
  state_.has_notice = true;
  state_.phase = notice.phase();
  state_.phase_reason = notice.reason();
  state_.paused = notice.paused();
  state_.max_episode_steps = notice.max_episode_steps();
  state_.stop_on_success = notice.stop_on_success();
  state_.offline_seconds = notice.offline_seconds();
  outbox_->SetCompression(hello_.spaces(), notice.jpeg_quality());
  state_.label_limit.reset();
  if (notice.has_remaining_labels()) {
    state_.label_limit = acked_label_count_ + notice.remaining_labels();
  }
  if (notice.policy_withdrawn()) {
    state_.policy.reset();
    connection.ReportLoadStatus(0, absl::OkStatus());
  }
}

void WorkerStream::HandleWelcome(Connection& connection,
                                 const v1::ServerMessage::Welcome& welcome) {
  connection.is_welcomed = true;
  if (welcome.has_time()) {
    server_clock_.Synchronize(welcome.time(), connection.hello_time, GetSteadyTime());
  }
  if (!state_.first_seed) state_.first_seed = welcome.first_seed();
  if (welcome.lost_batches() > lost_batch_count_) {
    lost_batch_count_ = welcome.lost_batches();
    LOG(ERROR) << MakeLostBatchesError(lost_batch_count_).message();
  }
}

absl::Status WorkerStream::HandleAck(const Connection& connection,
                                     const v1::ServerMessage::Ack& ack) {
  if (ack.number() > connection.last_sent) {
    return absl::DataLossError(
        absl::StrFormat("protocol error: ack for batch %d, but the last batch sent is %d",
                        ack.number(), connection.last_sent));
  }
  outbox_->Release(ack);
  last_acked_ = std::max(last_acked_, ack.number());
  while (!unacked_label_counts_.empty() && unacked_label_counts_.begin()->first <= last_acked_) {
    acked_label_count_ += unacked_label_counts_.extract(unacked_label_counts_.begin()).mapped();
  }
  CloseIfReplayComplete();
  if (!ack.refusal().empty()) {
    error_.Update(
        InvalidArgument("the server refused a batch: %s%s", ack.refusal(),
                        outbox_->path().empty() ? "" : "; it is set aside in " + outbox_->path()));
  }
  return absl::OkStatus();
}

void WorkerStream::CloseIfReplayComplete() {
  if (outbox_->is_recovered() && last_acked_ == last_appended_) is_closing_ = true;
}

}  // namespace daggerfleet
