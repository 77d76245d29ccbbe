// The server's event log: one line per event, on stderr.

#ifndef DAGGERFLEET_CORE_UTIL_LOG_H_
#define DAGGERFLEET_CORE_UTIL_LOG_H_

#include <string_view>

#include "absl/base/log_severity.h"
#include "daggerfleet/core/util/json.h"

namespace daggerfleet {

// Starts logging events and library messages, as JSON objects or as key=value text. With `quiet`,
// only errors are logged. Call it once, instead of StartLogging().
void StartEventLog(bool json, bool quiet);

// Thread-safe. Values are escaped, so that user input cannot forge a log line.
void LogEvent(absl::LogSeverity level, std::string_view event, const Json& fields = Json::object());

inline constexpr absl::LogSeverity kInfo = absl::LogSeverity::kInfo;
inline constexpr absl::LogSeverity kWarning = absl::LogSeverity::kWarning;
inline constexpr absl::LogSeverity kError = absl::LogSeverity::kError;

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_UTIL_LOG_H_
