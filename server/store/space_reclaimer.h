// Frees the disk space of erased values, on a background thread.

#ifndef DAGGERFLEET_SERVER_STORE_SPACE_RECLAIMER_H_
#define DAGGERFLEET_SERVER_STORE_SPACE_RECLAIMER_H_

#include <cstdint>
#include <map>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/store/blob_files.h"
#include "daggerfleet/server/store/index.h"

namespace daggerfleet {

// Adds a durable request to remove the erased values under `prefix` from every file.
absl::Status AddPurgeRequest(rocksdb::WriteBatch& batch, std::string_view prefix);

// A purge removes every erased value under a prefix. Without one, only the blob files that are at
// least half garbage are rewritten. The thread also replaces damaged tables. Thread-safe.
class SpaceReclaimer {
 public:
  // Both arguments must outlive this object. It resumes the purges of an earlier process.
  SpaceReclaimer(Index& index, BlobFiles& blob_files);

  // Call it after committing a purge request.
  void NotifyPurgeRequested() ABSL_LOCKS_EXCLUDED(mu_);
  // Records that no key refers to `byte_count` more bytes of the files of `group`.
  void AddGarbage(std::string_view group, int64_t byte_count) ABSL_LOCKS_EXCLUDED(mu_);

  bool HasPendingPurges() const;
  // Whether the last attempt at a purge failed for a reason that may pass.
  bool HasFailedPurge() ABSL_LOCKS_EXCLUDED(mu_);
  // Waits for the purges that have been requested so far. Returns the error of a failed attempt,
  // which is then repeated in the background. Cancelled: `should_continue` returned false.
  absl::Status WaitForPurges(absl::FunctionRef<bool()> should_continue) ABSL_LOCKS_EXCLUDED(mu_);

 private:
  using PrefixesByKey = std::map<std::string, std::string>;

  void RunLoop(const std::stop_token& stop) ABSL_LOCKS_EXCLUDED(mu_);
  absl::StatusOr<PrefixesByKey> ReadPurgeRequests() const;
  absl::Status ExecutePurges(const std::stop_token& stop);

  Index& index_;
  BlobFiles& blob_files_;
  absl::Mutex mu_;
  bool has_purge_request_ ABSL_GUARDED_BY(mu_) = true;
  int64_t failed_purge_count_ ABSL_GUARDED_BY(mu_) = 0;
  bool has_failed_purge_ ABSL_GUARDED_BY(mu_) = false;
  absl::Status purge_error_ ABSL_GUARDED_BY(mu_);
  std::map<std::string, int64_t> garbage_bytes_by_group_ ABSL_GUARDED_BY(mu_);
  std::jthread thread_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_SPACE_RECLAIMER_H_
