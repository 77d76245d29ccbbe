// The HTML, JavaScript and CSS files that are embedded in the programs at build time.
// Each view refers to static storage, and is valid for the lifetime of the process.

#ifndef DAGGERFLEET_SERVER_HTTP_WEB_ASSETS_H_
#define DAGGERFLEET_SERVER_HTTP_WEB_ASSETS_H_

#include <string_view>

namespace daggerfleet::web {

// The dashboard, which the server serves.
std::string_view GetDashboardPage();
std::string_view GetDashboardScript();

// The standalone report, which `daggerfleet report` writes. The page is a template: see
// report.html for its placeholders.
std::string_view GetReportPage();
std::string_view GetReportScript();

// The stylesheet of both pages.
std::string_view GetStylesheet();

}  // namespace daggerfleet::web

#endif  // DAGGERFLEET_SERVER_HTTP_WEB_ASSETS_H_
