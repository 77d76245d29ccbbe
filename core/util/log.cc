#include "daggerfleet/core/util/log.h"

#include <cstdio>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace daggerfleet {
namespace {

// Set before any other thread starts.
bool use_json = false;
absl::LogSeverity min_severity = kError;

class LibraryLogSink final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    // gRPC logs every failed handshake at this level, which would let any client flood the log.
    if (entry.log_severity() == kInfo) return;
    LogEvent(entry.log_severity(), "library", {{"message", entry.text_message()}});
  }
};

}  // namespace

void StartEventLog(bool json, bool quiet) {
  use_json = json;
  min_severity = quiet ? kError : kInfo;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  static absl::NoDestructor<LibraryLogSink> sink;
  absl::AddLogSink(sink.get());
}

void LogEvent(absl::LogSeverity level, std::string_view event, const Json& fields) {
  if (level < min_severity) return;
  const std::string time = absl::FormatTime("%FT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  const std::string name = absl::AsciiStrToLower(absl::LogSeverityName(level));
  std::string line;
  if (use_json) {
    Json object = {{"time", time}, {"level", name}, {"event", event}};
    object.update(fields);
    line = SerializeJson(object);
  } else {
    line = absl::StrCat(time, " ", name, " ", event);
    for (const auto& [key, value] : fields.items())
      absl::StrAppend(&line, " ", key, "=", SerializeJson(value));
  }
  (void)std::fputs((line + '\n').c_str(), stderr);
}

}  // namespace daggerfleet
