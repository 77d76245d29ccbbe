#include "daggerfleet/server/http/http_server.h"

#include <atomic>
#include <list>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "daggerfleet/core/util/limits.h"
#include "httplib.h"

namespace daggerfleet {
namespace {

// One browser keeps up to six connections open, and a run may have 1,000 operators.
constexpr size_t kMaxConnections = 8192;
constexpr int kReadTimeoutSeconds = 2;
constexpr size_t kMaxRequestsPerConnection = 100'000;

// Serves each connection on its own thread. A task lasts as long as its connection, so one that is
// queued behind others may never start. httplib::ThreadPool queues tasks both at its limit and in a
// burst, because it counts a thread as idle until that thread has woken up.
// Not thread-safe: the library calls it only from the listener thread.
class ThreadPerConnectionQueue final : public httplib::TaskQueue {
 public:
  // Returns false, upon which the library closes the connection, if no thread is available.
  bool enqueue(std::function<void()> serve_connection) override {
    threads_.remove_if([](const ConnectionThread& entry) { return entry.has_finished.load(); });
    if (threads_.size() >= kMaxConnections) return false;
    ConnectionThread& entry = threads_.emplace_back();
    try {
      entry.thread = std::jthread([&entry, serve_connection = std::move(serve_connection)] {
        serve_connection();
        entry.has_finished = true;
      });
    } catch (const std::system_error&) {
      threads_.pop_back();
      return false;
    }
    return true;
  }

  void shutdown() override { threads_.clear(); }

 private:
  struct ConnectionThread {
    std::atomic<bool> has_finished = false;
    std::jthread thread;  // Declared last, so that it is joined first.
  };

  std::list<ConnectionThread> threads_;
};

std::unique_ptr<httplib::Server> CreateServer(const std::optional<TlsIdentity>& tls_identity) {
  if (!tls_identity) return std::make_unique<httplib::Server>();
  httplib::SSLServer::PemMemory pem{};
  pem.cert_pem = tls_identity->certificate.data();
  pem.cert_pem_len = tls_identity->certificate.size();
  pem.key_pem = tls_identity->key.data();
  pem.key_pem_len = tls_identity->key.size();
  return std::make_unique<httplib::SSLServer>(pem);
}

void ConfigureServer(httplib::Server& server) {
  server.set_default_headers(
      {{"Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"},
       {"X-Content-Type-Options", "nosniff"},
       {"Cache-Control", "no-store"}});
  server.new_task_queue = [] { return new ThreadPerConnectionQueue; };
  server.set_payload_max_length(kMaxConfigBytes)
      .set_read_timeout(kReadTimeoutSeconds)
      .set_tcp_nodelay(true)
      .set_keep_alive_max_count(kMaxRequestsPerConnection);
  // The library's default, SO_REUSEPORT, would let a second server share the port.
  server.set_socket_options([](int socket) {
    const int enabled = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof(enabled));
  });
}

void RegisterHandler(HttpServer::Handler handler, httplib::Server& server) {
  const auto handle_request = [handler = std::move(handler)](const httplib::Request& request,
                                                             httplib::Response& response) {
    HttpResponse result = handler({.is_post = request.method == "POST",
                                   .path = request.path,
                                   .body = request.body,
                                   .authorization = request.get_header_value("Authorization"),
                                   .host = request.get_header_value("Host"),
                                   .origin = request.get_header_value("Origin"),
                                   .content_type = request.get_header_value("Content-Type"),
                                   .client = {request.remote_addr, request.remote_port},
                                   .server = {request.local_addr, request.local_port}});
    response.status = result.status_code;
    // Unlike set_content(), a content provider is not compressed. On a local network, compression
    // takes more time than it saves.
    const size_t body_size = result.body.size();
    response.set_content_provider(
        body_size, result.content_type,
        [body = std::move(result.body)](size_t offset, size_t length, httplib::DataSink& sink) {
          return sink.write(&body[offset], length);
        });
  };
  for (const char* pattern : {"/", "/:name", "/api/:name"}) {
    server.Get(pattern, handle_request).Post(pattern, handle_request);
  }
}

// Returns the port that was bound, or -1.
int BindPort(httplib::Server& server, std::string_view host, int port) {
  const std::string unbracketed_host(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  if (port == 0) return server.bind_to_any_port(unbracketed_host);
  return server.bind_to_port(unbracketed_host, port) ? port : -1;
}

}  // namespace

int ToHttpStatusCode(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return 200;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 400;
  }
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    const std::string& host, int port, const std::optional<TlsIdentity>& tls_identity,
    Handler handler) {
  std::unique_ptr<httplib::Server> server = CreateServer(tls_identity);
  ConfigureServer(*server);
  RegisterHandler(std::move(handler), *server);
  const int bound_port = BindPort(*server, host, port);
  if (bound_port <= 0) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", host, ":", port, ": is the port in use?"));
  }
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(server), bound_port));
}

HttpServer::HttpServer(std::unique_ptr<httplib::Server> server, int port)
    : server_(std::move(server)),
      port_(port),
      listener_thread_([this] { server_->listen_after_bind(); }) {
  server_->wait_until_ready();
}

HttpServer::~HttpServer() { server_->stop(); }

}  // namespace daggerfleet
