// Callback reactor for one worker's teleoperation stream (the Attend RPC).

#ifndef DAGGERFLEET_SERVER_RPC_TELEOP_REACTOR_H_
#define DAGGERFLEET_SERVER_RPC_TELEOP_REACTOR_H_

#include <stop_token>

#include "daggerfleet/server/auth/authorizer.h"
#include "daggerfleet/server/coordinator/commit_loop.h"
#include "daggerfleet/server/rpc/arbiter_table.h"
#include "grpcpp/support/server_callback.h"

namespace daggerfleet {

using AttendReactor = grpc::ServerBidiReactor<v1::WorkerTelemetry, v1::OperatorCommand>;

// Starts a reactor that forwards telemetry to the run's arbiter, and the arbiter's commands to the
// worker. The stream ends when the worker closes it, its token is revoked, or a stop is requested
// on `drain_token`. The reactor then deletes itself. `commit_loop` and `arbiters` must outlive it.
AttendReactor* StartTeleopReactor(CommitLoop& commit_loop, ArbiterTable& arbiters, CallContext call,
                                  const std::stop_token& drain_token);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_RPC_TELEOP_REACTOR_H_
