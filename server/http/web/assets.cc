#include "daggerfleet/server/http/web/assets.h"

#include <span>

namespace daggerfleet::web {
namespace {

std::string_view AsText(std::span<const unsigned char> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

std::string_view GetDashboardPage() {
  static constexpr unsigned char kBytes[] = {
#embed "dashboard.html"
  };
  return AsText(kBytes);
}

std::string_view GetDashboardScript() {
  static constexpr unsigned char kBytes[] = {
#embed "dashboard.js"
  };
  return AsText(kBytes);
}

std::string_view GetReportPage() {
  static constexpr unsigned char kBytes[] = {
#embed "report.html"
  };
  return AsText(kBytes);
}

std::string_view GetReportScript() {
  static constexpr unsigned char kBytes[] = {
#embed "report.js"
  };
  return AsText(kBytes);
}

std::string_view GetStylesheet() {
  static constexpr unsigned char kBytes[] = {
#embed "style.css"
  };
  return AsText(kBytes);
}

}  // namespace daggerfleet::web
