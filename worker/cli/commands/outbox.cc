// daggerfleet outbox

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/client/cpp/journal.h"
#include "daggerfleet/client/cpp/worker_stream.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/interrupt.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"

namespace daggerfleet::cli {
namespace {

absl::StatusOr<std::vector<std::filesystem::path>> FindJournalsFromFlags(const Flags& flags) {
  if (flags.input_path.empty()) return FindJournals(GetDefaultOutboxDirectory());
  if (std::error_code ignored; !std::filesystem::is_directory(flags.input_path, ignored)) {
    return absl::NotFoundError(flags.input_path + " is not a directory");
  }
  return FindJournals(flags.input_path);
}

struct JournalSummary {
  int64_t pending_steps = 0;
  int64_t refused_steps = 0;
  std::string last_refusal;
};

absl::StatusOr<JournalSummary> SummarizeJournal(Journal& journal) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<OutboxEntry> entries, journal.ListEntries());
  JournalSummary summary;
  for (const OutboxEntry& entry : entries) {
    if (entry.refusal.empty()) {
      summary.pending_steps += entry.step_count;
    } else {
      summary.refused_steps += entry.step_count;
      summary.last_refusal = entry.refusal;
    }
  }
  return summary;
}

// Sends the pending batches to `destination_run`, or if that is empty to the journal's own run.
// Returns the number of steps sent, which is 0 if a running worker owns the journal.
absl::StatusOr<int64_t> ReplayJournal(const Client& client, const std::filesystem::path& path,
                                      const std::string& destination_run,
                                      const std::stop_token& stop) {
  ABSL_ASSIGN_OR_RETURN(auto journal, Journal::OpenOrphaned(path));
  if (journal == nullptr) return 0;
  ABSL_ASSIGN_OR_RETURN(const JournalSummary summary, SummarizeJournal(*journal));
  v1::Hello hello = journal->hello();
  if (!destination_run.empty()) {
    hello.mutable_run()->set_run(destination_run);
    hello.mutable_run()->clear_id();
  }
  ABSL_ASSIGN_OR_RETURN(const auto stream, WorkerStream::CreateReplayStream(
                                               client, std::move(hello), std::move(journal)));
  ABSL_RETURN_IF_ERROR(stream->Drain(stop));
  return summary.pending_steps;
}

}  // namespace

absl::Status ListOutbox(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const auto paths, FindJournalsFromFlags(flags));
  Json streams = Json::array();
  TextTable table = {{"RUN", "WORKER", "STEPS", "REFUSED", "FILE"}};
  for (const std::filesystem::path& path : paths) {
    ABSL_ASSIGN_OR_RETURN(const auto journal, Journal::OpenOrphaned(path));
    if (journal == nullptr) {
      streams.push_back({{"file", path.string()}, {"in_use", true}});
      table.push_back({"-", "(running)", "-", "-", path.string()});
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(const JournalSummary summary, SummarizeJournal(*journal));
    const v1::Hello& hello = journal->hello();
    streams.push_back({{"file", path.string()},
                       {"in_use", false},
                       {"run", hello.run().run()},
                       {"worker", hello.source()},
                       {"steps", summary.pending_steps},
                       {"refused_steps", summary.refused_steps},
                       {"refusal", summary.last_refusal}});
    table.push_back({hello.run().run(), hello.source(), absl::StrCat(summary.pending_steps),
                     summary.last_refusal.empty()
                         ? "0"
                         : absl::StrCat(summary.refused_steps, ": ", summary.last_refusal),
                     path.string()});
  }
  if (streams.empty()) table = {{"The outbox is empty."}};
  return PrintResult(flags, {{"streams", streams}}, table);
}

absl::Status SendOutbox(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const auto paths, FindJournalsFromFlags(flags));
  const std::stop_token stop = StopOnInterrupt();
  return RunWithClient(flags, [&](const Client& client) -> absl::Status {
    // Fail now if the server is unreachable, since a replay stream would retry indefinitely.
    ABSL_RETURN_IF_ERROR(client.ListRuns().status());
    int64_t total_steps = 0;
    absl::Status status;
    for (const std::filesystem::path& path : paths) {
      if (stop.stop_requested())
        return absl::CancelledError("interrupted; the unsent steps remain in the outbox");
      const absl::StatusOr<int64_t> step_count = ReplayJournal(client, path, flags.run_name, stop);
      total_steps += step_count.value_or(0);
      status.Update(PrefixError(path.filename().string(), step_count.status()));
    }
    ABSL_RETURN_IF_ERROR(status);
    return PrintResult(flags, {{"steps", total_steps}},
                       {{absl::StrFormat("Delivered %d steps.", total_steps)}});
  });
}

}  // namespace daggerfleet::cli
