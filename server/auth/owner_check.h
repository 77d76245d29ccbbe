// Restricts a server without tokens to the user who started it.

#ifndef DAGGERFLEET_SERVER_AUTH_OWNER_CHECK_H_
#define DAGGERFLEET_SERVER_AUTH_OWNER_CHECK_H_

#include <sys/types.h>

#include <atomic>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace daggerfleet {

struct TcpEndpoint {
  std::string ip;  // Numeric, without brackets.
  int port = 0;
};

// Asks the kernel which user owns the `client` end of a connection within this machine.
// NotFound: no process has that socket open. InvalidArgument: an address is malformed.
absl::StatusOr<uid_t> GetSocketOwner(const TcpEndpoint& client, const TcpEndpoint& server);

// Such a server listens only on loopback, so the kernel knows the user of every client. Unlike a
// token in a file, this also works for a browser, curl and an SSH tunnel without any setup.
// Thread-safe.
class OwnerCheck {
 public:
  // `rpc_host` and `rpc_port` are the loopback address on which gRPC listens.
  OwnerCheck(std::string rpc_host, int rpc_port);

  // For a port that was 0 until it was bound.
  void set_rpc_port(int port) { rpc_port_ = port; }

  // `peer` is gRPC's URI of the caller, such as "ipv4:127.0.0.1:40000".
  // PermissionDenied: the caller is another user, or cannot be identified.
  absl::Status CheckCall(std::string_view peer, std::string_view authorization_header) const;

  // Returns the authorization header with which an HTTP request on this connection is forwarded
  // within the process. It passes CheckCall() only if the client is the owner's.
  std::string GetForwardingHeader(const TcpEndpoint& client, const TcpEndpoint& server) const;

 private:
  const std::string rpc_host_;
  std::atomic<int> rpc_port_;
  const std::string owner_header_;  // A secret that never leaves the process.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_AUTH_OWNER_CHECK_H_
