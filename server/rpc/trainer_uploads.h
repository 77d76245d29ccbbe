// Receives the client stream of AddData.

#ifndef DAGGERFLEET_SERVER_RPC_TRAINER_UPLOADS_H_
#define DAGGERFLEET_SERVER_RPC_TRAINER_UPLOADS_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/server/auth/admission_controller.h"
#include "daggerfleet/server/auth/authorizer.h"
#include "daggerfleet/server/coordinator/commit_loop.h"
#include "daggerfleet/server/coordinator/stream_owner.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/sync_stream.h"

namespace daggerfleet {

// Adds all batches of the stream to the run that its first message names, or none of them. A small
// call is appended by the commit thread. A larger one is written to a new segment on the calling
// thread as it arrives, so it takes bounded memory and does not delay other runs.
//
// PermissionDenied, NotFound: the run is inaccessible. These are returned at the first message.
// InvalidArgument: the hello or a batch is invalid, or no message has `last` set.
// Unavailable: the disk is full or failing. Cancelled: the client cancelled the call.
absl::StatusOr<v1::AddDataResponse> ReceiveData(Store& store, CommitLoop& commit_loop,
                                                AdmissionController& admission,
                                                const CallContext& call,
                                                const grpc::ServerContext& context,
                                                grpc::ServerReader<v1::AddDataRequest>& reader);

// Describes the caller, whose `hello` has just arrived.
Sender MakeSender(const CallContext& call, const v1::Hello& hello);

// The error for a client stream that ended without a message that sets `field`.
absl::Status MissingFieldError(std::string_view field);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_RPC_TRAINER_UPLOADS_H_
