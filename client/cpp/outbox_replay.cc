#include "daggerfleet/client/cpp/outbox_replay.h"

#include <utility>

#include "absl/log/log.h"
#include "absl/status/status_macros.h"

namespace daggerfleet {
namespace {

// Returns null if the journal is not orphaned.
absl::StatusOr<std::unique_ptr<WorkerStream>> StartReplay(const Client& client,
                                                          const std::filesystem::path& file) {
  ABSL_ASSIGN_OR_RETURN(auto journal, Journal::OpenOrphaned(file));
  if (journal == nullptr) return nullptr;
  v1::Hello hello = journal->hello();
  return WorkerStream::CreateReplayStream(client, std::move(hello), std::move(journal));
}

}  // namespace

std::vector<std::unique_ptr<WorkerStream>> ReplayOrphanedOutboxes(
    const Client& client, const v1::Run& run, const std::filesystem::path& directory) {
  std::vector<std::unique_ptr<WorkerStream>> streams;
  for (const std::filesystem::path& file : FindJournals(directory, run.id())) {
    absl::StatusOr<std::unique_ptr<WorkerStream>> stream = StartReplay(client, file);
    if (!stream.ok()) {
      LOG(ERROR) << stream.status().message();
    } else if (*stream != nullptr) {
      streams.push_back(*std::move(stream));
    }
  }
  return streams;
}

}  // namespace daggerfleet
