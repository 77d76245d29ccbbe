// The HTTP handler of the metrics port: /healthz, /readyz and /metrics.

#ifndef DAGGERFLEET_SERVER_HTTP_MONITOR_H_
#define DAGGERFLEET_SERVER_HTTP_MONITOR_H_

#include <functional>
#include <string>
#include <string_view>

#include "daggerfleet/server/http/http_server.h"

namespace daggerfleet {

// An HttpServer::Handler. Both functions must be thread-safe.
struct MonitorHandler {
  HttpResponse operator()(const HttpRequest& request) const;

  // Backs /readyz, which needs no token.
  std::function<absl::Status()> check_readiness;
  // Backs /metrics, and does its own authorization.
  std::function<absl::StatusOr<std::string>(std::string_view authorization_header)> collect_metrics;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_HTTP_MONITOR_H_
