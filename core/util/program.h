// Defaults and error reporting shared by the three programs.

#ifndef DAGGERFLEET_CORE_UTIL_PROGRAM_H_
#define DAGGERFLEET_CORE_UTIL_PROGRAM_H_

#include <string_view>

#include "absl/status/status.h"

namespace daggerfleet {

inline constexpr char kDefaultAddress[] = "127.0.0.1:7420";

const char* GetReleaseVersion();

// Logs to stderr. With `quiet`, only errors are logged.
void StartLogging(bool quiet);

// Prints an error to stderr, and with `json` also to stdout. Returns the process's exit code.
int ReportExitStatus(std::string_view program, const absl::Status& status, bool json);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_UTIL_PROGRAM_H_
