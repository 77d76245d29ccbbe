#include "daggerfleet/server/http/dashboard.h"

#include "gtest/gtest.h"

namespace daggerfleet {
namespace {

TEST(DashboardHandlerTest, ChecksHostAndOriginOnlyWithoutAuthentication) {
  const struct {
    std::string_view name;
    bool authentication_enabled;
    std::string host;
    std::string origin;
    int expected_status_code;
  } cases[] = {
      {"IPv4 address", false, "127.0.0.1:80", "", 200},
      {"IPv6 address", false, "[::1]:80", "", 200},
      {"same origin", false, "localhost:80", "http://localhost:80", 200},
      {"listen host", false, "trainer.test:80", "", 200},
      {"other host", false, "other.test:80", "", 403},
      {"other origin", false, "localhost:80", "http://other.test", 403},
      {"behind a proxy", true, "other.test", "https://proxy.test", 200},
  };
  for (const auto& [name, authentication_enabled, host, origin, expected_status_code] : cases) {
    const DashboardHandler handler{
        .call_api = [](std::string_view method, const std::string&,
                       std::string_view) -> absl::StatusOr<Json> { return Json(method); },
        .authentication_enabled = authentication_enabled,
        .listen_host = "trainer.test"};
    const HttpResponse response = handler({.is_post = true,
                                           .path = "/api/GetRun",
                                           .host = host,
                                           .origin = origin,
                                           .content_type = "application/json"});
    EXPECT_EQ(response.status_code, expected_status_code) << name;
    EXPECT_EQ(response.body == R"("GetRun")", expected_status_code == 200) << name;
  }
}

}  // namespace
}  // namespace daggerfleet
