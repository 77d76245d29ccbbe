#include "daggerfleet/server/http/monitor.h"

#include "absl/strings/str_cat.h"

namespace daggerfleet {
namespace {

constexpr char kOkBody[] = "ok\n";

HttpResponse MakeTextResponse(const absl::StatusOr<std::string>& result) {
  return {result.ok() ? *result : absl::StrCat(result.status().message(), "\n"),
          "text/plain; version=0.0.4; charset=utf-8", ToHttpStatusCode(result.status())};
}

}  // namespace

HttpResponse MonitorHandler::operator()(const HttpRequest& request) const {
  if (request.path == "/metrics") return MakeTextResponse(collect_metrics(request.authorization));
  if (request.path == "/healthz") return MakeTextResponse(kOkBody);
  if (request.path == "/readyz") {
    const absl::Status status = check_readiness();
    return status.ok() ? MakeTextResponse(kOkBody) : MakeTextResponse(status);
  }
  return MakeTextResponse(absl::NotFoundError("expected /metrics, /healthz or /readyz"));
}

}  // namespace daggerfleet
