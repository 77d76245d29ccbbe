// A minimal HTTP server, used for both the dashboard port and the metrics port.

#ifndef DAGGERFLEET_SERVER_HTTP_HTTP_SERVER_H_
#define DAGGERFLEET_SERVER_HTTP_HTTP_SERVER_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "daggerfleet/core/util/credentials.h"
#include "daggerfleet/server/auth/owner_check.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace daggerfleet {

struct HttpRequest {
  bool is_post = false;  // Otherwise the method is GET or HEAD.
  std::string path;
  std::string body;

  // Header values. A missing header is empty.
  std::string authorization;
  std::string host;
  std::string origin;
  std::string content_type;
  // The two ends of the connection.
  TcpEndpoint client;
  TcpEndpoint server;
};

struct HttpResponse {
  std::string body;
  std::string content_type;
  int status_code = 200;
};

// Returns 400 for an error that has no HTTP equivalent.
int ToHttpStatusCode(const absl::Status& status);

// Serves the paths "/", "/NAME" and "/api/NAME" on background threads until it is destroyed.
class HttpServer {
 public:
  // Must be thread-safe.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // Returns once the server is listening. Port 0 selects a free port. If `tls_identity` is set, it
  // accepts only TLS connections. Unavailable: the port is in use.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      const std::string& host, int port, const std::optional<TlsIdentity>& tls_identity,
      Handler handler);

  // Waits for the requests in progress.
  ~HttpServer();

  // The port that was bound.
  int port() const { return port_; }

 private:
  HttpServer(std::unique_ptr<httplib::Server> server, int port);

  const std::unique_ptr<httplib::Server> server_;
  const int port_;
  std::jthread listener_thread_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_HTTP_HTTP_SERVER_H_
