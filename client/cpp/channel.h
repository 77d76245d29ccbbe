// The gRPC connection behind a Client. Internal to the SDK.

#ifndef DAGGERFLEET_CLIENT_CPP_CHANNEL_H_
#define DAGGERFLEET_CLIENT_CPP_CHANNEL_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daggerfleet/core/util/credentials.h"
#include "daggerfleet/v1/service.grpc.pb.h"

namespace daggerfleet {

// A gRPC channel to one server, with the credentials for calls on it. Thread-safe.
class Channel {
 public:
  // Does not connect. If `credentials` is an error, AddCredentials() returns it.
  Channel(std::string address, absl::Duration connect_timeout,
          absl::StatusOr<Credentials> credentials);

  // Adds the bearer token, if there is one, to the metadata of a call.
  // InvalidArgument: the token would be sent to another host without TLS.
  absl::Status AddCredentials(grpc::ClientContext& context) const;

  // Adds the credentials, waits up to `connect_timeout` for a connection, and sets the call's
  // deadline. Failing to connect is not an error here, because the call itself reports the cause.
  absl::Status PrepareCall(grpc::ClientContext& context, absl::Duration call_timeout) const;

  // Converts the result of a call. Every code that gRPC uses for a broken connection or a server
  // that is shutting down becomes Unavailable, so that callers can retry on that code alone.
  absl::Status ConvertStatus(const grpc::Status& status) const;

  const std::string& address() const { return address_; }
  absl::Duration connect_timeout() const { return connect_timeout_; }
  const std::shared_ptr<grpc::Channel>& transport() const { return transport_; }
  v1::Trainer::Stub& stub() const { return *stub_; }

 private:
  const std::string address_;
  const absl::Duration connect_timeout_;
  const absl::StatusOr<Credentials> credentials_;
  const std::shared_ptr<grpc::Channel> transport_;
  const std::unique_ptr<v1::Trainer::Stub> stub_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CLIENT_CPP_CHANNEL_H_
