// The on-disk form of an outbox: one SQLite database for each stream. The Python SDK reads and
// writes the same format.

#ifndef DAGGERFLEET_CLIENT_CPP_JOURNAL_H_
#define DAGGERFLEET_CLIENT_CPP_JOURNAL_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/v1/service.pb.h"

struct sqlite3;

namespace daggerfleet {

// A batch in an outbox.
struct OutboxEntry {
  int64_t number = 0;  // The sequence number within the stream, starting at 1.
  int64_t step_count = 0;
  int64_t byte_count = 0;
  std::shared_ptr<const v1::WorkerMessage> message;  // Null if the batch is only on disk.
  std::string refusal;  // Why the server refused the batch, or empty if it has not.
};

// Returns $DAGGERFLEET_OUTBOX if it is set, or else daggerfleet/outbox in the user's XDG state
// directory.
std::filesystem::path GetDefaultOutboxDirectory();

// Returns the sorted paths of the journals in `directory` that belong to `run_id`, or of all of
// them if `run_id` is empty. A missing directory has no journals.
std::vector<std::filesystem::path> FindJournals(const std::filesystem::path& directory,
                                                std::string_view run_id = {});

// An open journal, which holds an exclusive lock on its file until it is destroyed. Thread-safe.
// Methods block on disk I/O, and return DataLoss if it fails or the file is corrupt.
class Journal {
 public:
  // Creates an empty journal for the stream of `hello`, and `directory` if it does not exist.
  static absl::StatusOr<std::unique_ptr<Journal>> Create(const std::filesystem::path& directory,
                                                         const v1::Hello& hello);
  // Opens a journal whose worker has exited. Returns null if a worker still owns `file`, or if it
  // no longer exists. FailedPrecondition: the file cannot be opened, or has an unsupported format.
  static absl::StatusOr<std::unique_ptr<Journal>> OpenOrphaned(const std::filesystem::path& file);
  // Deletes the file if it contains no batches.
  ~Journal();

  const std::filesystem::path& path() const { return path_; }
  // The stream's hello. Its `acked` is the last acked batch at the time the file was opened.
  const v1::Hello& hello() const { return hello_; }

  // Returns the unacked and the refused batches in sequence order, without their messages.
  absl::StatusOr<std::vector<OutboxEntry>> ListEntries() ABSL_LOCKS_EXCLUDED(mu_);
  absl::StatusOr<std::shared_ptr<const v1::WorkerMessage>> ReadMessage(int64_t number)
      ABSL_LOCKS_EXCLUDED(mu_);
  // In one synced transaction: stores the messages and refusals of `entries`, and deletes the
  // batches up to and including `last_acked` that were not refused. Idempotent.
  absl::Status Update(std::span<const OutboxEntry> entries, int64_t last_acked)
      ABSL_LOCKS_EXCLUDED(mu_);
  // Shrinks the file if it is large and almost empty, as it is after a backlog has been acked.
  absl::Status ReclaimSpace() ABSL_LOCKS_EXCLUDED(mu_);

 private:
  explicit Journal(std::filesystem::path path) : path_(std::move(path)) {}

  // Opens the database and begins an exclusive transaction.
  // AlreadyExists: another connection holds the lock.
  absl::Status OpenAndLock(bool create) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const std::filesystem::path path_;
  v1::Hello hello_;
  bool owns_file_ = false;  // Set once the file is locked and known to be a valid journal.
  absl::Mutex mu_;
  sqlite3* db_ ABSL_GUARDED_BY(mu_) = nullptr;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CLIENT_CPP_JOURNAL_H_
