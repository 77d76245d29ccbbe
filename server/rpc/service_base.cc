#include "daggerfleet/server/rpc/service_base.h"

#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/log.h"

namespace daggerfleet {

namespace {

constexpr size_t kMaxStatusMessageBytes = 2000;

// Returns a commit loop operation that checks the caller's access, then runs `operation`.
auto BindToRun(const CallContext& call, const v1::RunRequest& request,
               ServiceBase::RunOperation operation) {
  return [&call, &request, operation](RunManager& runs, CommitGroup& group) -> absl::Status {
    ABSL_RETURN_IF_ERROR(call.CheckNotRevoked());
    ABSL_RETURN_IF_ERROR(call.CheckRunAccess(request.run()));
    ABSL_ASSIGN_OR_RETURN(Run* const run, runs.FindRun(request, call.principal().token.run()));
    return operation(*run, group);
  };
}

std::string_view GetAuthorizationHeader(const grpc::ServerContextBase& context) {
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) return {};
  return {header->second.data(), header->second.size()};
}

}  // namespace

grpc::Status ToGrpcStatus(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kMaxStatusMessageBytes))};
}

absl::StatusOr<CallContext> ServiceBase::AuthorizeCall(const grpc::ServerContextBase& context,
                                                       std::string_view method) {
  absl::StatusOr<CallContext> call =
      authorizer_.AuthorizeCall(method, GetAuthorizationHeader(context), context.peer());
  if (call.ok()) return call;
  // Anyone can cause a rejection, so at most one is logged per second. The metrics count them all.
  const std::time_t now = std::time(nullptr);
  if (last_rejection_log_time_.exchange(now) != now) {
    LogEvent(kWarning, "call_refused",
             {{"call", method}, {"peer", context.peer()}, {"reason", call.status().message()}});
  }
  return call;
}

grpc::Status ServiceBase::HandleCall(const grpc::ServerContext* context, std::string_view method,
                                     absl::FunctionRef<absl::Status(const CallContext&)> handler) {
  const absl::StatusOr<CallContext> call = AuthorizeCall(*context, method);
  return ToGrpcStatus(call.ok() ? handler(*call) : call.status());
}

absl::Status ServiceBase::ReadRun(const CallContext& call, const v1::RunRequest& request,
                                  RunOperation operation) {
  return commit_loop_.Read(BindToRun(call, request, operation));
}

absl::Status ServiceBase::WriteRun(const CallContext& call, const v1::RunRequest& request,
                                   RunOperation operation) {
  return commit_loop_.Write(BindToRun(call, request, operation));
}

absl::StatusOr<RunSnapshot> ServiceBase::GetRunSnapshot(const CallContext& call,
                                                        const v1::RunRequest& request) {
  RunSnapshot snapshot;
  ABSL_RETURN_IF_ERROR(ReadRun(call, request, [&](const Run& run, CommitGroup&) {
    snapshot = {.definition = run.definition(),
                .dataset = run.GetDatasetSnapshot(),
                .status = run.GetStatus()};
    return absl::OkStatus();
  }));
  return snapshot;
}

}  // namespace daggerfleet
