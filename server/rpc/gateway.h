// Transcodes JSON requests to gRPC calls. The calls go through the real server, so they are
// authorized like any other.

#ifndef DAGGERFLEET_SERVER_RPC_GATEWAY_H_
#define DAGGERFLEET_SERVER_RPC_GATEWAY_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/core/util/json.h"
#include "grpcpp/channel.h"

namespace daggerfleet {

// Calls a unary method of the Trainer or Console service, and returns its response or its error.
// The only streaming method that it supports is GetPolicy, whose chunks are returned as an array.
// Blocks until the call has finished. Thread-safe.
// NotFound: `method_name` is unknown or unsupported.
// InvalidArgument: `request_json` is not a valid request for the method.
absl::StatusOr<Json> CallMethodWithJson(const std::shared_ptr<grpc::Channel>& channel,
                                        std::string_view method_name,
                                        const std::string& authorization_header,
                                        std::string_view request_json);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_RPC_GATEWAY_H_
