#include "daggerfleet/core/util/program.h"

#include <iostream>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/ascii.h"
#include "daggerfleet/core/util/interrupt.h"
#include "daggerfleet/core/util/json.h"

namespace daggerfleet {

const char* GetReleaseVersion() { return DAGGERFLEET_RELEASE; }

void StartLogging(bool quiet) {
  absl::InitializeLog();
  absl::SetStderrThreshold(quiet ? absl::LogSeverityAtLeast::kError
                                 : absl::LogSeverityAtLeast::kInfo);
}

int ReportExitStatus(std::string_view program, const absl::Status& status, bool json) {
  if (status.ok()) return 0;
  std::cerr << program << ": " << status.message() << '\n';
  if (json) {
    PrintJson({{"error", status.message()},
               {"code", absl::AsciiStrToLower(absl::StatusCodeToString(status.code()))}});
  }
  return absl::IsCancelled(status) ? kInterruptedExitCode : 1;
}

}  // namespace daggerfleet
