#include "daggerfleet/server/auth/owner_check.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

// A loopback connection whose both ends belong to this process.
class OwnerCheckTest : public ::testing::Test {
 protected:
  OwnerCheckTest() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* const generic_address = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof(address);
    CHECK_EQ(bind(listener_, generic_address, size), 0);
    CHECK_EQ(listen(listener_, 1), 0);
    CHECK_EQ(getsockname(listener_, generic_address, &size), 0);
    server_ = {"127.0.0.1", ntohs(address.sin_port)};
    CHECK_EQ(connect(client_socket_, generic_address, size), 0);
    CHECK_EQ(getsockname(client_socket_, generic_address, &size), 0);
    client_ = {"127.0.0.1", ntohs(address.sin_port)};
  }
  ~OwnerCheckTest() override {
    close(client_socket_);
    close(listener_);
  }

  int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  int client_socket_ = socket(AF_INET, SOCK_STREAM, 0);
  TcpEndpoint server_;
  TcpEndpoint client_;
};

TEST_F(OwnerCheckTest, AdmitsTheOwnersConnectionAndItsForwardedRequests) {
  const OwnerCheck check("localhost", server_.port);
  EXPECT_EQ(GetErrorMessage(check.CheckCall(absl::StrCat("ipv4:127.0.0.1:", client_.port), "")),
            "");
  EXPECT_EQ(GetErrorMessage(check.CheckCall("inproc", check.GetForwardingHeader(client_, server_))),
            "");
}

TEST_F(OwnerCheckTest, RejectsACallerThatItCannotIdentify) {
  const OwnerCheck check("127.0.0.1", server_.port);
  for (const char* peer :
       {"", "inproc", "unknown", "ipv4:", "ipv4:127.0.0.1:1", "ipv6:%5B::1%5D:1"}) {
    EXPECT_EQ(check.CheckCall(peer, "Bearer guess").code(), absl::StatusCode::kPermissionDenied)
        << peer;
  }
}

// The kernel reports user 0 for a closed socket, which must not pass for a server that root runs.
TEST_F(OwnerCheckTest, ClosedAndListeningSocketsHaveNoOwner) {
  EXPECT_EQ(GetSocketOwner(client_, server_).value(), geteuid());
  EXPECT_FALSE(GetSocketOwner(server_, {"127.0.0.1", 1}).ok());
  close(std::exchange(client_socket_, -1));
  EXPECT_FALSE(GetSocketOwner(client_, server_).ok());
}

}  // namespace
}  // namespace daggerfleet
