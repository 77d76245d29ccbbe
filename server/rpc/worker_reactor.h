// Callback reactor for one worker's Work stream. It uses no thread of its own, so an unresponsive
// worker costs only memory.

#ifndef DAGGERFLEET_SERVER_RPC_WORKER_REACTOR_H_
#define DAGGERFLEET_SERVER_RPC_WORKER_REACTOR_H_

#include "daggerfleet/server/auth/authorizer.h"
#include "daggerfleet/server/coordinator/commit_loop.h"
#include "grpcpp/support/server_callback.h"

namespace daggerfleet {

using WorkReactor = grpc::ServerBidiReactor<v1::WorkerMessage, v1::ServerMessage>;

// Returns a reactor that serves the stream, or that rejects it if `call` is an error. The reactor
// deletes itself when the stream is over. `commit_loop` and `admission` must outlive it.
WorkReactor* StartWorkerReactor(grpc::CallbackServerContext& context, CommitLoop& commit_loop,
                                AdmissionController& admission, const TokenStore& tokens,
                                absl::StatusOr<CallContext> call);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_RPC_WORKER_REACTOR_H_
