// Helpers that create statuses.

#ifndef DAGGERFLEET_CORE_UTIL_ERRORS_H_
#define DAGGERFLEET_CORE_UTIL_ERRORS_H_

#include <exception>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace daggerfleet {

template <typename... Args>
absl::Status InvalidArgument(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::InvalidArgumentError(absl::StrFormat(format, args...));
}

// Returns `status` with the message "CONTEXT: MESSAGE".
inline absl::Status PrefixError(std::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

// Calls `body`, which returns a Status or a StatusOr, and converts an exception into a status with
// `code`.
template <typename Body>
auto CatchExceptions(absl::StatusCode code, std::string_view context, Body&& body)
    -> decltype(body()) {
  try {
    return std::forward<Body>(body)();
  } catch (const std::exception& error) {
    return absl::Status(code, absl::StrCat(context, ": ", error.what()));
  }
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_UTIL_ERRORS_H_
