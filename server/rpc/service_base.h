// Base class for RPC handlers: authorizes the call, then looks up the run.

#ifndef DAGGERFLEET_SERVER_RPC_SERVICE_BASE_H_
#define DAGGERFLEET_SERVER_RPC_SERVICE_BASE_H_

#include <atomic>
#include <ctime>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "daggerfleet/server/auth/authorizer.h"
#include "daggerfleet/server/coordinator/commit_loop.h"
#include "grpcpp/server_context.h"

namespace daggerfleet {

// Truncates the message, because it is sent in a header and clients reject large headers.
grpc::Status ToGrpcStatus(const absl::Status& status);

// Moves the value of `result` to `response`, or returns its error.
template <typename Response>
absl::Status SetResponse(absl::StatusOr<Response> result, Response* response) {
  if (!result.ok()) return result.status();
  *response = *std::move(result);
  return absl::OkStatus();
}

// A copy of a run's committed state, for use off the commit thread.
struct RunSnapshot {
  store::RunDefinition definition;
  DatasetSnapshot dataset;
  v1::RunStatus status;
};

// Every handler starts with HandleCall() or AuthorizeCall(). Thread-safe.
class ServiceBase {
 public:
  using RunOperation = absl::FunctionRef<absl::Status(Run&, CommitGroup&)>;

 protected:
  // The arguments must outlive every call.
  ServiceBase(CommitLoop& commit_loop, Authorizer& authorizer)
      : commit_loop_(commit_loop), authorizer_(authorizer) {}

  // Passes the call's authorization header to the Authorizer, and logs a rejection.
  absl::StatusOr<CallContext> AuthorizeCall(const grpc::ServerContextBase& context,
                                            std::string_view method);
  // Runs `handler` if the call is authorized.
  grpc::Status HandleCall(const grpc::ServerContext* context, std::string_view method,
                          absl::FunctionRef<absl::Status(const CallContext&)> handler);

  // These check that the caller may access the run, look it up, and pass it to `operation` through
  // CommitLoop::Read() or CommitLoop::Write(). Unauthenticated: the token was revoked.
  // PermissionDenied: the token is scoped to another run. NotFound: the run does not exist.
  absl::Status ReadRun(const CallContext& call, const v1::RunRequest& request,
                       RunOperation operation);
  absl::Status WriteRun(const CallContext& call, const v1::RunRequest& request,
                        RunOperation operation);
  absl::StatusOr<RunSnapshot> GetRunSnapshot(const CallContext& call,
                                             const v1::RunRequest& request);

  CommitLoop& commit_loop() const { return commit_loop_; }

 private:
  CommitLoop& commit_loop_;
  Authorizer& authorizer_;
  std::atomic<std::time_t> last_rejection_log_time_ = 0;
};

// A callback reactor that finishes immediately with an error, and then deletes itself.
template <typename Reactor>
class RejectingReactor final : public Reactor {
 public:
  explicit RejectingReactor(const absl::Status& error) { this->Finish(ToGrpcStatus(error)); }
  void OnDone() override { delete this; }
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_RPC_SERVICE_BASE_H_
