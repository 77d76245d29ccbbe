// The state that a store shares with its snapshots and transactions. Only this directory uses it.

#ifndef DAGGERFLEET_SERVER_STORE_STORAGE_ENGINE_H_
#define DAGGERFLEET_SERVER_STORE_STORAGE_ENGINE_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/store/blob_files.h"
#include "daggerfleet/server/store/disk_reserve.h"
#include "daggerfleet/server/store/index.h"
#include "daggerfleet/server/store/space_reclaimer.h"
#include "daggerfleet/server/store/store.h"

namespace daggerfleet {

struct StagedBlob {
  BlobFiles::AppendedBlobs appended;  // It has one location.
};

// Thread-safe.
class StorageEngine {
 public:
  StorageEngine(std::unique_ptr<Index> index, DiskReserve reserve,
                const std::filesystem::path& database_directory);
  StorageEngine(const StorageEngine&) = delete;
  ~StorageEngine();

  // Returns the value that the index held for `key` as of `snapshot`. Without a snapshot, its blob
  // may have been moved or erased since, and then the key's newest value is returned.
  absl::StatusOr<std::optional<std::string>> LoadValue(std::string_view key,
                                                       absl::StatusOr<IndexValue> value,
                                                       const rocksdb::Snapshot* snapshot);

  void ReportDamage(std::string_view key, std::string_view reason) ABSL_LOCKS_EXCLUDED(damage_mu_);
  std::vector<std::string> TakeDamagedKeys() ABSL_LOCKS_EXCLUDED(damage_mu_);

  // Returns the error of the write that failed, unless writes have resumed since.
  absl::Status GetWriteError() ABSL_LOCKS_EXCLUDED(error_mu_);
  // Returns `status`. If it is an error, it becomes the result of GetWriteError().
  absl::Status RecordWriteStatus(absl::Status status) ABSL_LOCKS_EXCLUDED(error_mu_);
  // Prepares for one write in spite of the error, by giving up the reserve.
  absl::Status UseReservedSpace() ABSL_LOCKS_EXCLUDED(reserve_mu_);
  // Makes writes fail unless as much space again is free.
  absl::Status AcquireReserve() ABSL_LOCKS_EXCLUDED(reserve_mu_);
  absl::Status ResumeWrites() ABSL_LOCKS_EXCLUDED(reserve_mu_, error_mu_);

  Index& index() { return *index_; }
  BlobFiles& blob_files() { return blob_files_; }
  SpaceReclaimer& reclaimer() { return reclaimer_; }
  Store::CommitStats& commit_stats() { return commit_stats_; }

 private:
  const std::unique_ptr<Index> index_;
  BlobFiles blob_files_;
  Store::CommitStats commit_stats_;

  absl::Mutex damage_mu_;
  std::set<std::string, std::less<>> damaged_keys_ ABSL_GUARDED_BY(damage_mu_);
  std::vector<std::string> queued_damaged_keys_ ABSL_GUARDED_BY(damage_mu_);
  absl::Mutex error_mu_;
  absl::Status write_error_ ABSL_GUARDED_BY(error_mu_);
  absl::Mutex reserve_mu_;
  DiskReserve reserve_ ABSL_GUARDED_BY(reserve_mu_);

  SpaceReclaimer reclaimer_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_STORAGE_ENGINE_H_
