#include "daggerfleet/server/auth/owner_check.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "daggerfleet/core/util/credentials.h"
#include "daggerfleet/core/util/errors.h"

namespace daggerfleet {
namespace {

// The messages of sock_diag(7).
struct SocketQuery {
  nlmsghdr header;
  inet_diag_req_v2 body;
};
struct SocketReply {
  nlmsghdr header;
  inet_diag_msg body;
};

bool IsIpv6(const TcpEndpoint& endpoint) { return endpoint.ip.contains(':'); }

// Returns an endpoint with an empty `ip` unless `peer` is "ipv4:IP:PORT" or "ipv6:%5BIP%5D:PORT".
TcpEndpoint ParsePeer(std::string_view peer) {
  if (!absl::ConsumePrefix(&peer, "ipv4:") && !absl::ConsumePrefix(&peer, "ipv6:")) return {};
  const size_t colon = peer.rfind(':');
  TcpEndpoint endpoint{.ip =
                           absl::StrReplaceAll(peer.substr(0, colon), {{"%5B", ""}, {"%5D", ""}})};
  return absl::SimpleAtoi(peer.substr(colon + 1), &endpoint.port) ? endpoint : TcpEndpoint();
}

}  // namespace

absl::StatusOr<uid_t> GetSocketOwner(const TcpEndpoint& client, const TcpEndpoint& server) {
  SocketQuery query{};
  query.header.nlmsg_len = sizeof(query);
  query.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  query.header.nlmsg_flags = NLM_F_REQUEST;
  query.body.sdiag_family = IsIpv6(client) ? AF_INET6 : AF_INET;
  query.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = query.body.id;
  id.idiag_sport = htons(client.port);
  id.idiag_dport = htons(server.port);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  if (inet_pton(query.body.sdiag_family, client.ip.c_str(), id.idiag_src) != 1 ||
      inet_pton(query.body.sdiag_family, server.ip.c_str(), id.idiag_dst) != 1) {
    return InvalidArgument("expected two IP addresses, got '%s' and '%s'", client.ip, server.ip);
  }

  const int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (netlink < 0) return absl::ErrnoToStatus(errno, "cannot open a netlink socket");
  const absl::Cleanup close_socket = [netlink] { close(netlink); };
  // The kernel queues its reply before send() returns.
  SocketReply reply{};
  if (send(netlink, &query, sizeof(query), 0) < 0 ||
      recv(netlink, &reply, sizeof(reply), MSG_DONTWAIT) < 0) {
    return absl::ErrnoToStatus(errno, "cannot query the kernel's sockets");
  }
  // A closed socket has no inode, and reports user 0. Without a match, the kernel may describe a
  // listening socket instead.
  if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || reply.body.idiag_inode == 0 ||
      reply.body.idiag_state == TCP_LISTEN) {
    return absl::NotFoundError("the kernel reports no open socket for the caller");
  }
  return reply.body.idiag_uid;
}

OwnerCheck::OwnerCheck(std::string rpc_host, int rpc_port)
    : rpc_host_(std::move(rpc_host)), rpc_port_(rpc_port), owner_header_(GenerateSecret()) {}

absl::Status OwnerCheck::CheckCall(std::string_view peer,
                                   std::string_view authorization_header) const {
  // Comparing hashes does not reveal the secret through timing.
  if (!authorization_header.empty() &&
      HashSecret(authorization_header) == HashSecret(owner_header_)) {
    return absl::OkStatus();
  }
  const TcpEndpoint client = ParsePeer(peer);
  TcpEndpoint server{.ip = rpc_host_, .port = rpc_port_};
  if (rpc_host_ == "localhost" || rpc_host_ == "[::1]") {
    server.ip = IsIpv6(client) ? "::1" : "127.0.0.1";
  }
  const absl::StatusOr<uid_t> owner = GetSocketOwner(client, server);
  if (owner.ok() && *owner == geteuid()) return absl::OkStatus();
  // A lack of file descriptors passes, so workers must retry.
  if (absl::IsResourceExhausted(owner.status())) {
    return absl::UnavailableError(owner.status().message());
  }
  return absl::PermissionDeniedError(absl::StrFormat(
      "the server has no tokens, so it admits only the user who started it (uid %d)%s; start it "
      "with --secrets to admit others",
      geteuid(),
      client.ip.empty() ? ""
      : owner.ok()      ? absl::StrCat(", but the caller has uid ", *owner)
                        : absl::StrCat(", but ", owner.status().message())));
}

std::string OwnerCheck::GetForwardingHeader(const TcpEndpoint& client,
                                            const TcpEndpoint& server) const {
  const absl::StatusOr<uid_t> owner = GetSocketOwner(client, server);
  return owner.ok() && *owner == geteuid() ? owner_header_ : "";
}

}  // namespace daggerfleet
