// The HTTP handler of the dashboard port: static files, and the API as JSON under /api/.

#ifndef DAGGERFLEET_SERVER_HTTP_DASHBOARD_H_
#define DAGGERFLEET_SERVER_HTTP_DASHBOARD_H_

#include <functional>
#include <string>
#include <string_view>

#include "daggerfleet/core/util/json.h"
#include "daggerfleet/server/http/http_server.h"

namespace daggerfleet {

// An HttpServer::Handler. Errors are returned as {"error": MESSAGE}.
struct DashboardHandler {
  HttpResponse operator()(const HttpRequest& request) const;

  // Calls the RPC `method`, which does its own authorization. Must be thread-safe.
  std::function<absl::StatusOr<Json>(
      std::string_view method, const std::string& authorization_header, std::string_view body)>
      call_api;
  // Without authentication, any web page could reach the server by DNS rebinding or a cross-site
  // request, so the handler then checks the Host and Origin headers.
  bool authentication_enabled = false;
  std::string listen_host;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_HTTP_DASHBOARD_H_
