#include "daggerfleet/server/http/dashboard.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/http/web/assets.h"

namespace daggerfleet {
namespace {

constexpr std::string_view kApiPrefix = "/api/";

// Whether the Host header is an IP address or one of this server's names. No other site controls
// how those resolve.
bool IsTrustedHost(const std::string& host_header, std::string_view listen_host) {
  if (host_header.starts_with('[')) return true;  // An IPv6 address.
  const std::string host = host_header.substr(0, host_header.rfind(':'));
  std::array<char, HOST_NAME_MAX + 1> hostname{};
  gethostname(hostname.data(), hostname.size() - 1);
  in_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         absl::EqualsIgnoreCase(host, "localhost") || absl::EqualsIgnoreCase(host, listen_host) ||
         absl::EqualsIgnoreCase(host, hostname.data());
}

absl::Status CheckSameOrigin(const HttpRequest& request, std::string_view listen_host) {
  if (!IsTrustedHost(request.host, listen_host)) {
    return absl::PermissionDeniedError(
        absl::StrFormat("Host: expected an IP address, localhost or the server's own host name, "
                        "because authentication is disabled; got '%s'",
                        request.host));
  }
  const std::string expected_origin = "http://" + request.host;
  if (!request.origin.empty() && request.origin != expected_origin) {
    return absl::PermissionDeniedError(
        absl::StrFormat("Origin: expected '%s', got '%s'", expected_origin, request.origin));
  }
  return absl::OkStatus();
}

HttpResponse MakeJsonResponse(const absl::StatusOr<Json>& result) {
  return {SerializeJson(result.ok() ? *result : Json{{"error", result.status().message()}}),
          "application/json", ToHttpStatusCode(result.status())};
}

}  // namespace

HttpResponse DashboardHandler::operator()(const HttpRequest& request) const {
  // Browsers do not attach tokens automatically, as they do cookies. With authentication the check
  // is therefore unnecessary, and a reverse proxy may rewrite the Host header.
  if (!authentication_enabled) {
    if (const absl::Status status = CheckSameOrigin(request, listen_host); !status.ok()) {
      return MakeJsonResponse(status);
    }
  }
  if (request.is_post && request.path.starts_with(kApiPrefix)) {
    if (!request.content_type.starts_with("application/json")) {
      return MakeJsonResponse(InvalidArgument("Content-Type: expected application/json, got '%s'",
                                              request.content_type));
    }
    return MakeJsonResponse(
        call_api(request.path.substr(kApiPrefix.size()), request.authorization, request.body));
  }
  if (request.path == "/") {
    return {std::string(web::GetDashboardPage()), "text/html; charset=utf-8"};
  }
  if (request.path == "/app.js") return {std::string(web::GetDashboardScript()), "text/javascript"};
  if (request.path == "/app.css") return {std::string(web::GetStylesheet()), "text/css"};
  return MakeJsonResponse(absl::NotFoundError(absl::StrFormat("unknown path '%s'", request.path)));
}

}  // namespace daggerfleet
