#include "daggerfleet/server/rpc/teleop_reactor.h"

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/rpc/service_base.h"

namespace daggerfleet {
namespace {

// Beyond this, the oldest command is dropped. The queue fills only if the worker is not reading,
// and such a worker has already switched to its safe action.
constexpr size_t kMaxQueuedCommands = 16;

class TeleopReactor final : public AttendReactor, public CommandSink {
 public:
  TeleopReactor(CommitLoop& commit_loop, ArbiterTable& arbiters, CallContext call)
      : commit_loop_(commit_loop), arbiters_(arbiters), call_(std::move(call)) {}

  // `self` must own this reactor.
  void Start(std::shared_ptr<TeleopReactor> self, const std::stop_token& drain_token) {
    self_ = std::move(self);
    StartRead(&incoming_telemetry_);
    revocation_callback_.emplace(call_.principal().revoked,
                                 [this] { CloseStream(call_.CheckNotRevoked()); });
    drain_callback_.emplace(drain_token, [this] { CloseStream(ServerStoppingError()); });
  }

  void SendCommand(v1::OperatorCommand command) override ABSL_LOCKS_EXCLUDED(mu_) {
    const absl::MutexLock lock(mu_);
    if (queued_commands_.size() == kMaxQueuedCommands) queued_commands_.pop_front();
    queued_commands_.push_back(std::move(command));
    WriteNextOrFinish();
  }

 private:
  using StopCallback = std::stop_callback<std::function<void()>>;

  void OnReadDone(bool ok) override {
    if (!ok) {
      CloseStream(absl::OkStatus());
    } else if (shared_arbiter_ != nullptr) {
      ForwardTelemetry();
    } else {
      // The first message names the run, which only the commit thread can look up.
      commit_loop_.Post(
          [self = self_](RunManager& runs, CommitGroup&) {
            if (const absl::Status status = self->RegisterWorker(runs); !status.ok()) {
              self->CloseStream(status);
            }
          },
          [self = self_](const absl::Status& commit_status) {
            if (!commit_status.ok()) self->CloseStream(commit_status);
          });
    }
  }

  void OnWriteDone(bool /*ok*/) override {
    const absl::MutexLock lock(mu_);
    is_writing_ = false;
    WriteNextOrFinish();
  }

  void OnDone() override {
    revocation_callback_.reset();
    drain_callback_.reset();
    if (shared_arbiter_ != nullptr) {
      const absl::MutexLock lock(shared_arbiter_->mu);
      shared_arbiter_->arbiter.RemoveWorker(worker_id_, *this);
    }
    self_.reset();
  }

  // Handles the first message, on the commit thread.
  absl::Status RegisterWorker(RunManager& runs) ABSL_LOCKS_EXCLUDED(mu_) {
    const v1::WorkerTelemetry& message = incoming_telemetry_;
    ABSL_RETURN_IF_ERROR(call_.CheckRunAccess(message.run().run()));
    ABSL_ASSIGN_OR_RETURN(const Run* run,
                          runs.FindRun(message.run(), call_.principal().token.run()));
    if (std::ssize(message.worker()) > kMaxNameBytes) {
      return InvalidArgument("worker: expected at most %d bytes, got %d", kMaxNameBytes,
                             message.worker().size());
    }
    ABSL_ASSIGN_OR_RETURN(const auto shared_arbiter, arbiters_.GetOrCreateArbiter(*run));
    const absl::MutexLock arbiter_lock(shared_arbiter->mu);
    const absl::MutexLock lock(mu_);
    if (is_finished_) return absl::OkStatus();
    shared_arbiter_ = shared_arbiter;
    worker_id_ = message.worker();
    shared_arbiter->arbiter.AddWorker(worker_id_, message.operated(), self_);
    StartRead(&incoming_telemetry_);
    return absl::OkStatus();
  }

  void ForwardTelemetry() ABSL_LOCKS_EXCLUDED(mu_) {
    {
      const absl::MutexLock arbiter_lock(shared_arbiter_->mu);
      shared_arbiter_->arbiter.HandleTelemetry(worker_id_, std::move(incoming_telemetry_));
    }
    const absl::MutexLock lock(mu_);
    if (!is_finished_) StartRead(&incoming_telemetry_);
  }

  // Finishes the stream once no write is in flight. The first `status` wins.
  void CloseStream(const absl::Status& status) ABSL_LOCKS_EXCLUDED(mu_) {
    const absl::MutexLock lock(mu_);
    if (!close_status_) close_status_ = status;
    WriteNextOrFinish();
  }

  void WriteNextOrFinish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (is_writing_ || is_finished_) return;
    if (close_status_) {
      is_finished_ = true;
      Finish(ToGrpcStatus(*close_status_));
    } else if (!queued_commands_.empty()) {
      outgoing_command_ = std::move(queued_commands_.front());
      queued_commands_.pop_front();
      is_writing_ = true;
      StartWrite(&outgoing_command_);
    }
  }

  CommitLoop& commit_loop_;
  ArbiterTable& arbiters_;
  const CallContext call_;
  std::optional<StopCallback> revocation_callback_;
  std::optional<StopCallback> drain_callback_;
  std::shared_ptr<TeleopReactor> self_;  // Keeps the reactor alive until OnDone().
  v1::WorkerTelemetry incoming_telemetry_;
  // These are set once, before the second read starts, and never after the stream has finished.
  std::shared_ptr<SharedArbiter> shared_arbiter_;
  std::string worker_id_;

  absl::Mutex mu_;  // Acquired after SharedArbiter::mu.
  std::deque<v1::OperatorCommand> queued_commands_ ABSL_GUARDED_BY(mu_);
  v1::OperatorCommand outgoing_command_ ABSL_GUARDED_BY(mu_);
  std::optional<absl::Status> close_status_ ABSL_GUARDED_BY(mu_);
  bool is_writing_ ABSL_GUARDED_BY(mu_) = false;
  bool is_finished_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace

AttendReactor* StartTeleopReactor(CommitLoop& commit_loop, ArbiterTable& arbiters, CallContext call,
                                  const std::stop_token& drain_token) {
  const auto reactor = std::make_shared<TeleopReactor>(commit_loop, arbiters, std::move(call));
  reactor->Start(reactor, drain_token);
  return reactor.get();
}

}  // namespace daggerfleet
