#include "daggerfleet/server/rpc/worker_reactor.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/policy/policy_chunks.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/rpc/service_base.h"
#include "daggerfleet/server/rpc/trainer_uploads.h"
#include "grpcpp/server_context.h"

namespace daggerfleet {

namespace {

// Above this many uncommitted bytes, or above the server's stream budget, a stream is not read
// until its own messages are committed. gRPC's flow control then slows down its worker.
constexpr int64_t kMaxUncommittedBytes = 4 * kMiB;
// Added to the size of each message, so that the number of empty messages is bounded too.
constexpr int64_t kMessageOverheadBytes = 1024;
// Newer acks, gates and versions replace queued ones, so only a worker that has stopped reading
// reaches this limit.
constexpr size_t kMaxQueueLength = 1024;

// gRPC's threads read one message at a time, prepare its batch and post it to the commit loop, so
// the commit thread handles a stream's messages in order.
class WorkerReactor final : public WorkReactor, public WorkerConnection {
 public:
  WorkerReactor(grpc::CallbackServerContext& context, CommitLoop& commit_loop,
                ByteBudget& server_budget, const TokenStore& tokens, CallContext call)
      : context_(context),
        commit_loop_(commit_loop),
        server_budget_(server_budget),
        tokens_(tokens),
        call_(std::move(call)) {}

  // `self` must point to this object.
  void Start(std::shared_ptr<WorkerReactor> self, const std::stop_token& drain_token) {
    self_ = std::move(self);
    StartRead(&incoming_);
    on_revoke_.emplace(call_.principal().revoked, [this] { EndSession(call_.CheckNotRevoked()); });
    on_drain_.emplace(drain_token, [this] { EndSession(ServerStoppingError()); });
  }

  void Send(v1::ServerMessage message) override {
    const absl::MutexLock lock(mu_);
    // Acks are cumulative, but one that rejects a batch must reach the worker.
    if (message.has_ack() && !queue_.empty() && queue_.back().message.has_ack() &&
        queue_.back().message.ack().refusal().empty()) {
      queue_.pop_back();
    }
    if (message.has_gate() || message.has_watched()) {
      std::erase_if(queue_, [&](const QueueEntry& entry) {
        return entry.message.kind_case() == message.kind_case();
      });
    }
    // Otherwise a later version could replace a queued one, and arrive before this notice.
    if (message.notice().policy_withdrawn()) std::erase_if(queue_, IsReplaceablePolicy);
    Enqueue({.message = std::move(message)});
  }

  void SendPolicy(PolicyFile file, bool for_assignment) override {
    const absl::MutexLock lock(mu_);
    const std::string_view bytes = *file.bytes;
    QueueEntry entry{
        .file = std::move(file), .unsent_bytes = bytes, .for_assignment = for_assignment};
    const auto superseded = std::ranges::find_if(queue_, IsReplaceablePolicy);
    if (for_assignment || superseded == queue_.end()) {
      Enqueue(std::move(entry));
    } else {
      *superseded = std::move(entry);
    }
  }

  void Close(absl::Status status) override {
    const absl::MutexLock lock(mu_);
    if (!close_status_) close_status_ = std::move(status);
    WriteNextMessage();
  }

 private:
  // Either a message, or a policy file that is sent in chunks.
  struct QueueEntry {
    v1::ServerMessage message;
    PolicyFile file;
    std::string_view unsent_bytes;
    bool for_assignment = false;
  };

  // Whether the entry is a version of the followed alias, of which nothing has been sent.
  static bool IsReplaceablePolicy(const QueueEntry& entry) {
    return entry.file.bytes && !entry.for_assignment &&
           entry.unsent_bytes.size() == entry.file.bytes->size();
  }

  void OnReadDone(bool ok) override {
    if (!ok) {
      EndSession();
      return;
    }
    const int64_t size = static_cast<int64_t>(incoming_.ByteSizeLong()) + kMessageOverheadBytes;
    const std::shared_ptr<const BatchPreparer> preparer = GetBatchPreparer();
    PreparedMessage message;
    if (preparer != nullptr) {
      message = preparer->PrepareMessage(std::move(incoming_), sender_.clock_offset);
    } else {
      sender_ = MakeSender(call_, incoming_.hello());
      sender_.is_token_active = [this](std::string_view name) {
        return std::ranges::contains(tokens_.ListTokens().tokens(), name, &v1::Token::name);
      };
      message.message = std::move(incoming_);
    }
    auto operation = [self = self_, message = std::move(message)](RunManager& runs,
                                                                  CommitGroup& group) mutable {
      if (self->ignores_messages_) return;
      if (absl::Status status = self->HandleMessage(self, runs, group, message); !status.ok()) {
        self->ignores_messages_ = true;
        group.RunAfterCommit([self, status] { self->Close(status); });
      }
    };
    auto on_done = [self = self_, size](const absl::Status& commit_status) {
      if (!commit_status.ok()) {
        // The worker will resend this message, so later ones must not be handled before it.
        self->ignores_messages_ = true;
        self->Close(commit_status);
      }
      self->ReleaseBytes(size);
    };

    const absl::MutexLock lock(mu_);
    uncommitted_bytes_ += size;
    const bool is_within_budget = server_budget_.Charge(size);
    // After the hello, reading pauses until the commit thread has supplied the run's preparer.
    is_read_paused_ =
        preparer == nullptr || !is_within_budget || uncommitted_bytes_ > kMaxUncommittedBytes;
    commit_loop_.Post(std::move(operation), std::move(on_done));
    if (!is_read_paused_ && !is_finished_) StartRead(&incoming_);
  }

  void OnWriteDone(bool ok) override {
    const absl::MutexLock lock(mu_);
    is_writing_ = false;
    if (!ok) AbortStream();
    WriteNextMessage();
  }

  void OnCancel() override {
    const absl::MutexLock lock(mu_);
    AbortStream();
    WriteNextMessage();
  }

  void OnDone() override {
    on_revoke_.reset();
    on_drain_.reset();
    EndSession();
    self_.reset();
  }

  // Closes the stream with `status` after the messages posted so far have been acked. Idempotent.
  void EndSession(const absl::Status& status = absl::OkStatus()) {
    commit_loop_.Post(
        [self = self_](RunManager& runs, CommitGroup& group) {
          self->ignores_messages_ = true;
          if (const auto run = runs.FindRun(self->run_request_); run.ok()) {
            (*run)->session_manager().HandleDisconnect(*self, group.now);
          }
        },
        [self = self_, status](const absl::Status& commit_status) {
          self->Close(status.ok() ? commit_status : status);
        });
  }

  // Runs on the commit thread.
  absl::Status HandleMessage(std::shared_ptr<WorkerConnection> self, RunManager& runs,
                             CommitGroup& group, PreparedMessage& message) {
    if (!run_request_.id().empty()) {
      ABSL_ASSIGN_OR_RETURN(Run* const run, runs.FindRun(run_request_));
      return run->session_manager().HandleMessage(group, *this, message);
    }
    if (!message.message.has_hello()) {
      return InvalidArgument("hello: expected it as the first message of the stream");
    }
    v1::Hello& hello = *message.message.mutable_hello();
    ABSL_RETURN_IF_ERROR(call_.CheckRunAccess(hello.run().run()));
    ABSL_ASSIGN_OR_RETURN(Run* const run, runs.FindRun(hello.run(), call_.principal().token.run()));
    run_request_.set_run(hello.run().run());
    run_request_.set_id(run->definition().id());
    SetBatchPreparer(run->batch_preparer());
    ABSL_RETURN_IF_ERROR(run->ingest().ValidateHello(hello));
    ABSL_RETURN_IF_ERROR(run->ingest().ClaimStream(group, hello, sender_));
    return run->session_manager().OpenSession(group, std::move(self), std::move(hello));
  }

  std::shared_ptr<const BatchPreparer> GetBatchPreparer() ABSL_LOCKS_EXCLUDED(mu_) {
    const absl::MutexLock lock(mu_);
    return batch_preparer_;
  }

  void SetBatchPreparer(std::shared_ptr<const BatchPreparer> preparer) ABSL_LOCKS_EXCLUDED(mu_) {
    const absl::MutexLock lock(mu_);
    batch_preparer_ = std::move(preparer);
  }

  // Resumes reading once all of the stream's messages have been committed.
  void ReleaseBytes(int64_t size) ABSL_LOCKS_EXCLUDED(mu_) {
    server_budget_.Release(size);
    const absl::MutexLock lock(mu_);
    uncommitted_bytes_ -= size;
    if (uncommitted_bytes_ == 0 && std::exchange(is_read_paused_, false) && !is_finished_) {
      StartRead(&incoming_);
    }
  }

  void Enqueue(QueueEntry entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (close_status_) return;
    queue_.push_back(std::move(entry));
    if (queue_.size() > kMaxQueueLength) {
      AbortStream();
      context_.TryCancel();
    }
    WriteNextMessage();
  }

  void AbortStream() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    queue_.clear();
    if (!close_status_) close_status_ = absl::UnavailableError("the connection was lost");
  }

  // Starts the next write, or finishes a closed stream whose queue is empty.
  void WriteNextMessage() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (is_writing_ || is_finished_) return;
    if (queue_.empty()) {
      is_finished_ = close_status_.has_value();
      if (close_status_) Finish(ToGrpcStatus(*close_status_));
      return;
    }
    QueueEntry& entry = queue_.front();
    if (entry.file.bytes) {
      v1::PolicyChunk& chunk = *outgoing_.mutable_policy();
      chunk = TakeNextChunk(entry.file.version, entry.unsent_bytes);
      chunk.set_assigned(entry.for_assignment);
      if (entry.unsent_bytes.empty()) *chunk.mutable_gate() = entry.file.gate;
    } else {
      outgoing_ = std::move(entry.message);
    }
    if (entry.unsent_bytes.empty()) queue_.pop_front();
    is_writing_ = true;
    StartWrite(&outgoing_);
  }

  grpc::CallbackServerContext& context_;  // Invalid once the stream has finished.
  CommitLoop& commit_loop_;
  ByteBudget& server_budget_;
  const TokenStore& tokens_;
  const CallContext call_;
  std::optional<std::stop_callback<std::function<void()>>> on_revoke_;
  std::optional<std::stop_callback<std::function<void()>>> on_drain_;
  std::shared_ptr<WorkerReactor> self_;  // Keeps this object alive until OnDone().
  v1::WorkerMessage incoming_;
  Sender sender_;  // Set by the first message. Reading pauses until the commit thread has used it.

  // Only the commit thread uses these.
  v1::RunRequest run_request_;  // Its id is set by the hello.
  bool ignores_messages_ = false;

  absl::Mutex mu_;
  std::shared_ptr<const BatchPreparer> batch_preparer_ ABSL_GUARDED_BY(mu_);
  std::deque<QueueEntry> queue_ ABSL_GUARDED_BY(mu_);
  v1::ServerMessage outgoing_ ABSL_GUARDED_BY(mu_);
  std::optional<absl::Status> close_status_ ABSL_GUARDED_BY(mu_);
  int64_t uncommitted_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  bool is_read_paused_ ABSL_GUARDED_BY(mu_) = false;
  bool is_writing_ ABSL_GUARDED_BY(mu_) = false;
  bool is_finished_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace

WorkReactor* StartWorkerReactor(grpc::CallbackServerContext& context, CommitLoop& commit_loop,
                                AdmissionController& admission, const TokenStore& tokens,
                                absl::StatusOr<CallContext> call) {
  if (!call.ok()) return new RejectingReactor<WorkReactor>(call.status());
  const auto reactor = std::make_shared<WorkerReactor>(
      context, commit_loop, admission.stream_budget(), tokens, *std::move(call));
  reactor->Start(reactor, admission.drain_token());
  return reactor.get();
}

}  // namespace daggerfleet
