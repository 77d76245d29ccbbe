// The RocksDB database inside a store. Only this directory uses it.

#ifndef DAGGERFLEET_SERVER_STORE_INDEX_H_
#define DAGGERFLEET_SERVER_STORE_INDEX_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/store/mirrored_file_system.h"
#include "rocksdb/db.h"

namespace daggerfleet {

// The index stores these bytes as they are, so the layout is part of the store format.
struct BlobLocation {
  uint64_t file_id = 0;  // 0 stands for a value that was lost.
  int64_t offset = 0;
  int64_t stored_bytes = 0;  // Less than `value_bytes` if the blob is compressed.
  int64_t value_bytes = 0;
  uint64_t checksum = 0;  // The CRC-32C of the stored bytes.

  bool operator==(const BlobLocation&) const = default;
};

// What the index holds for a key: the location of a blob, or else the value itself.
struct IndexValue {
  std::optional<BlobLocation> blob;
  std::string inline_value;
};

// `operation` is a verb, such as "read".
absl::Status ToAbslStatus(std::string_view operation, const rocksdb::Status& status);

// Polls `condition`. Cancelled: a stop was requested.
absl::Status WaitUntil(absl::FunctionRef<bool()> condition, const std::stop_token& stop);

// Holds the lock that RocksDB, in every release, takes on a database that it opens.
class DatabaseLock {
 public:
  // FailedPrecondition: the database is open, in this or another process.
  static absl::StatusOr<std::unique_ptr<DatabaseLock>> Acquire(
      const std::filesystem::path& database_directory);
  DatabaseLock(const DatabaseLock&) = delete;
  ~DatabaseLock();

 private:
  DatabaseLock() = default;

  rocksdb::FileLock* lock_ = nullptr;
};

// Thread-safe. A null `snapshot` reads the newest commit.
class Index {
 public:
  // `value` is DataLoss if a store of format 1 or 2 holds it in a damaged file.
  using Visitor =
      absl::FunctionRef<absl::Status(std::string_view key, absl::StatusOr<IndexValue> value)>;

  static rocksdb::Options MakeOptions();

  // Opens the database, or creates it if `database_directory` has none of its files. If `env` is
  // not null, it must outlive the index. With DamagePolicy::kSkip, no compaction runs.
  static absl::StatusOr<std::unique_ptr<Index>> Open(
      const std::filesystem::path& database_directory, rocksdb::Env* env = nullptr,
      DamagePolicy policy = DamagePolicy::kFail);

  absl::StatusOr<std::optional<IndexValue>> Get(std::string_view key,
                                                const rocksdb::Snapshot* snapshot = nullptr) const;
  absl::Status Scan(std::string_view begin, std::string_view end, Visitor visit,
                    rocksdb::ReadOptions options = {}) const;

  absl::Status PutBlobLocation(rocksdb::WriteBatch& batch, std::string_view key,
                               const BlobLocation& location) const;
  // Syncs the batch that `fill` builds. No other write happens after `fill` is called.
  absl::Status Write(absl::FunctionRef<absl::Status(rocksdb::WriteBatch&)> fill)
      ABSL_LOCKS_EXCLUDED(write_mu_);
  // Clears the error that a failed write has left, and tests that the next one succeeds.
  absl::Status Resume() ABSL_LOCKS_EXCLUDED(write_mu_);

  // Returns once every snapshot sees the commits so far. Cancelled: a stop was requested.
  absl::Status WaitForSnapshots(const std::stop_token& stop) const;
  // Returns once no file holds an erased or overwritten value of a key with one of `prefixes`.
  absl::Status PurgePrefixes(const std::vector<std::string>& prefixes, const std::stop_token& stop);

  // Verifies every table, and compares it with its mirror.
  absl::Status VerifyTables();
  // Replaces the tables of which one copy has been found damaged. If a compaction has met damage
  // in both copies, it stops automatic compactions instead.
  absl::Status RewriteDamagedTables(const std::stop_token& stop);
  FileCorrections GetCorrections() const;

  rocksdb::DB& db() const { return *db_; }

 private:
  Index() = default;
  absl::Status CompactRange(std::string_view first, std::string_view last,
                            const std::stop_token& stop);

  std::filesystem::path directory_;
  FileCorrections corrections_at_open_;
  std::atomic<bool> has_unreadable_table_ = false;
  std::shared_ptr<MirroredFileSystem> file_system_;
  std::unique_ptr<rocksdb::Env> env_;
  std::unique_ptr<rocksdb::DB> db_;
  absl::Mutex write_mu_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_INDEX_H_
