#include "daggerfleet/client/cpp/channel.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "grpcpp/create_channel.h"

namespace daggerfleet {
namespace {

std::shared_ptr<grpc::Channel> CreateTransport(const std::string& address,
                                               const Credentials& credentials) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // Ignore http_proxy and similar variables, which are meant for web traffic.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // gRPC's transparent retry can replay a cancelled message as an empty one, which drops a batch.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMilliseconds);
  arguments.SetInt("grpc.http2.ping_timeout_ms", kKeepaliveMilliseconds);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // gRPC adds jitter to the backoff, so a fleet does not reconnect all at once.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  std::shared_ptr<grpc::ChannelCredentials> security = grpc::InsecureChannelCredentials();
  if (credentials.tls) {
    security = grpc::SslCredentials({.pem_root_certs = credentials.certificate});
    if (!credentials.server_name.empty()) {
      arguments.SetSslTargetNameOverride(credentials.server_name);
    }
  }
  return grpc::CreateCustomChannel(address, security, arguments);
}

// gRPC reports a TLS mismatch and a server that is down with the same code, so the hint covers
// both.
std::string FormatConnectionHint(bool uses_tls) {
  if (uses_tls) {
    return " (check that it is running with TLS, and that the credentials file is for this server)";
  }
  return absl::StrCat(" (check that it is running; if it has TLS enabled, set ",
                      kCredentialsVariable, " to the path of a credentials file)");
}

}  // namespace

Channel::Channel(std::string address, absl::Duration connect_timeout,
                 absl::StatusOr<Credentials> credentials)
    : address_(std::move(address)),
      connect_timeout_(connect_timeout),
      credentials_(std::move(credentials)),
      transport_(CreateTransport(address_, credentials_.value_or(Credentials()))),
      stub_(v1::Trainer::NewStub(transport_)) {}

absl::Status Channel::AddCredentials(grpc::ClientContext& context) const {
  ABSL_RETURN_IF_ERROR(credentials_.status());
  if (credentials_->token.empty()) return absl::OkStatus();
  if (!credentials_->tls && !IsLoopback(address_)) {
    return InvalidArgument("a token is never sent to %s without TLS: use a credentials file",
                           address_);
  }
  context.AddMetadata("authorization", "Bearer " + credentials_->token);
  return absl::OkStatus();
}

absl::Status Channel::PrepareCall(grpc::ClientContext& context, absl::Duration call_timeout) const {
  ABSL_RETURN_IF_ERROR(AddCredentials(context));
  transport_->WaitForConnected(absl::ToChronoTime(absl::Now() + connect_timeout_));
  context.set_deadline(absl::ToChronoTime(absl::Now() + call_timeout));
  return absl::OkStatus();
}

absl::Status Channel::ConvertStatus(const grpc::Status& status) const {
  switch (status.error_code()) {
    case grpc::StatusCode::UNAVAILABLE:
    case grpc::StatusCode::CANCELLED:
    case grpc::StatusCode::UNKNOWN:
    case grpc::StatusCode::INTERNAL: {
      const bool failed_to_connect =
          transport_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE;
      return absl::UnavailableError(absl::StrFormat(
          "the server at %s is unavailable: %s%s", address_, status.error_message(),
          failed_to_connect ? FormatConnectionHint(credentials_.ok() && credentials_->tls) : ""));
    }
    default:
      return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
  }
}

}  // namespace daggerfleet
