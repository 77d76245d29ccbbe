// The server's key-value database. keys.h describes its contents.
//
// RocksDB is the index: it holds the keys and the small values, and each of its files has a mirror
// that corrects read errors. Large values, called blobs, are appended to files that no compaction
// rewrites. Keys share blob files only if their first two components, such as "data/ID/", agree.

#ifndef DAGGERFLEET_SERVER_STORE_STORE_H_
#define DAGGERFLEET_SERVER_STORE_STORE_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message_lite.h"

namespace rocksdb {
class Env;
class Snapshot;
}  // namespace rocksdb

namespace daggerfleet {

// The format that this release writes. Format 2 added packed images, retractions and tokens.
// Format 3 adds blob files and segments. Store::Open() migrates older stores.
inline constexpr int kStoreFormat = 3;

// The subdirectory of the data directory that holds the database.
inline constexpr char kDatabaseDirectory[] = "store";

// Checks that this release can read the store format `format`. `source` names the directory or
// backup file in the error. FailedPrecondition: the format is unsupported.
absl::Status ValidateStoreFormat(std::string_view source, std::string_view format);

// A value that is on disk, but has no key yet.
struct StagedBlob;
class StorageEngine;

// Whether `status` is the result of reading a key that was written with Transaction::PutDamaged().
bool IsKnownDamage(const absl::Status& status);

// Thread-safe. Reads see only committed transactions.
// Every method reports corruption as DataLoss, and any other I/O failure as Unavailable. A damaged
// value affects only the reads of its own key.
class Store {
 public:
  // Its views are valid only during the call of the visitor.
  struct Entry {
    std::string_view key;
    absl::StatusOr<std::string_view> value;  // DataLoss: the value is damaged.
    bool is_blob = false;
  };
  using ValueVisitor = absl::FunctionRef<absl::Status(std::string_view value)>;
  using EntryVisitor = absl::FunctionRef<absl::Status(const Entry& entry)>;
  using KeyVisitor = absl::FunctionRef<absl::Status(std::string_view key, int64_t value_bytes)>;

  struct CommitStats {
    std::atomic<bool> writable = true;  // False from a failed write until ResumeWrites() succeeds.
    std::atomic<int64_t> commit_count = 0;
    std::atomic<double> commit_seconds = 0;
  };

  // Opens or creates the store in the data directory `directory`, and migrates it to kStoreFormat.
  // If `env` is not null, it replaces the index's file system and must outlive the store.
  // FailedPrecondition: the store is already open, or a newer release wrote it.
  // DataLoss: it needs `daggerfleet repair`.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::filesystem::path& directory,
                                                     rocksdb::Env* env = nullptr);
  ~Store();

  // Returns a read-only view that later commits do not change. This store must outlive it. The
  // space of values that are erased later is not freed until the view is destroyed.
  std::unique_ptr<const Store> CreateSnapshot() const;

  // Returns nullopt if `key` does not exist.
  absl::StatusOr<std::optional<std::string>> Get(const std::string& key) const;

  // Returns the result of Get() for each of `keys`, as of one commit.
  std::vector<absl::StatusOr<std::optional<std::string>>> MultiGet(
      std::span<const std::string> keys) const;

  // Visits the keys in [begin, end), in order, as of the start of the scan, except that it may skip
  // keys that have been erased since. It continues after a damaged value. Stops at the first error
  // from `visit`, and returns it.
  absl::Status ScanEntries(const std::string& begin, const std::string& end,
                           EntryVisitor visit) const;

  // Like ScanEntries(), but a damaged value ends the scan with DataLoss.
  absl::Status Scan(const std::string& begin, const std::string& end, ValueVisitor visit) const;

  // Like Scan(), but parses each value. `visit` may modify the record or move from it.
  template <typename Record>
  absl::Status ScanRecords(const std::string& begin, const std::string& end,
                           absl::FunctionRef<absl::Status(Record&)> visit) const {
    Record record;
    return Scan(begin, end, [&](std::string_view value) {
      if (!record.ParseFromString(value)) {
        return absl::DataLossError("cannot parse a record at or after key " + begin);
      }
      return visit(record);
    });
  }

  // Like ScanEntries(), but reads no blobs.
  absl::Status ScanKeys(const std::string& begin, const std::string& end, KeyVisitor visit) const;

  // Visits every entry. Reading a value verifies its checksum.
  absl::Status ScanAll(EntryVisitor visit) const { return ScanEntries("", "\xff", visit); }

  // Verifies the checksums of the index, including blocks that no read touches, and rewrites its
  // damaged files. Returns a description of each file that has been corrected since Open().
  absl::StatusOr<std::vector<std::string>> VerifyChecksums() const;

  // Writes and syncs `value` on the calling thread, for Transaction::PutStagedBlob(). `prefix` has
  // the first two components of its future key. Keep the result briefly, since it delays purges.
  absl::StatusOr<std::shared_ptr<const StagedBlob>> StageBlob(std::string_view prefix,
                                                              std::string_view value);

  // Logs that the value of `key` is damaged, and queues the key for TakeDamagedKeys(). Reads do so
  // by themselves. Call it for a value that is missing, or that cannot be parsed or decoded.
  void ReportDamage(std::string_view key, std::string_view reason) const;

  // Returns the keys that were reported since the last call. Each is returned once per process.
  std::vector<std::string> TakeDamagedKeys();

  // Returns once no file contains the values that earlier transactions removed with ErasePrefix()
  // or PurgePrefix(). That also happens without this call, in the background. It can take long, and
  // waits for older snapshots to be destroyed. Cancelled: `should_continue` returned false.
  absl::Status WaitForReclamation(absl::FunctionRef<bool()> should_continue = [] {
    return true;
  }) const;

  // Clears the error state: after a failed write, every commit fails until this call succeeds,
  // unless it only frees space. Unavailable: the disk is still full or failing.
  absl::Status ResumeWrites();

  const std::filesystem::path& directory() const { return directory_; }
  const CommitStats& commit_stats() const;

 private:
  friend class Transaction;

  Store(std::shared_ptr<StorageEngine> engine, std::filesystem::path directory);

  std::shared_ptr<StorageEngine> engine_;  // Shared with snapshots.
  std::filesystem::path directory_;
  const rocksdb::Snapshot* snapshot_ = nullptr;  // Set only by CreateSnapshot().
};

// Buffers changes, and writes them to disk atomically. Reads see the buffered changes. Not
// thread-safe, but any thread may commit a transaction: blobs are written and synced on that
// thread, and do not delay the commits of others.
class Transaction {
 public:
  // `store` must outlive the transaction.
  explicit Transaction(Store& store) : store_(store) {}

  // Returns nullopt if `key` does not exist. A failure has no effect on the transaction.
  absl::StatusOr<std::optional<std::string>> TryGet(const std::string& key) const;

  // Like TryGet(), but a failed read behaves like a missing key, and makes Commit() fail.
  std::optional<std::string> Get(const std::string& key);

  // Like Get(), but returns an empty record if `key` does not exist.
  template <typename Record>
  Record GetRecord(const std::string& key) {
    Record record;
    if (const auto value = Get(key); value && !record.ParseFromString(*value)) {
      read_status_.Update(absl::DataLossError("cannot parse the record at key " + key));
    }
    return record;
  }

  // Stores a value of 64 KiB or more as a blob, and any other in the index.
  void Put(const std::string& key, std::string value);
  void PutRecord(const std::string& key, const google::protobuf::MessageLite& record) {
    Put(key, record.SerializeAsString());
  }
  // Stores a blob of any size. Use it for values that make up a high volume, such as frames.
  void PutBlob(const std::string& key, std::string value);
  void PutStagedBlob(const std::string& key, std::shared_ptr<const StagedBlob> blob);
  // Makes reads of `key` fail with DataLoss, like those of the damaged value that it stands for.
  void PutDamaged(const std::string& key);
  // The value's bytes may remain on disk, unless PurgePrefix() covers `key`.
  void Erase(const std::string& key);

  // Erases every key that starts with `prefix`, which must end in '/', and purges the prefix. It is
  // applied after all other changes, and this transaction's reads do not see it.
  void ErasePrefix(std::string prefix);

  // After the commit, removes the erased and overwritten values under `prefix` from every file. It
  // survives a restart. `prefix` must end in '/'. The cost is linear in the data under the prefix.
  void PurgePrefix(std::string prefix);

  // Ends the current part, and returns the status of its Get() calls, which then no longer makes
  // Commit() fail. Parts are numbered from 0.
  absl::Status EndPart();
  // Drops the changes to the keys that were last changed in the part `part_index`.
  void DiscardPart(int part_index);

  // Lets Commit() use reserved disk space while the store rejects writes. It is for deletions. A
  // transaction that only erases keys may always do so.
  void AllowReservedSpace() { may_use_reserved_space_ = true; }

  // Returns once the changes are synced to disk. Unavailable: the disk is full or failing.
  absl::Status Commit();

  Store& store() const { return store_; }
  // The size of all values that have been put.
  int64_t byte_count() const { return byte_count_; }

 private:
  enum class ChangeKind : uint8_t { kInline, kBlob, kStagedBlob, kDamaged, kErased };
  struct Change {
    ChangeKind kind = ChangeKind::kErased;
    std::string value;
    std::shared_ptr<const StagedBlob> staged_blob;
    int part_index = 0;
  };
  struct PrefixChange {
    std::string prefix;
    bool is_erased = false;
    int part_index = 0;
  };

  void AddChange(const std::string& key, Change change);
  bool OnlyErases() const;
  absl::Status WriteChanges();

  Store& store_;
  std::map<std::string, Change> changes_;
  std::vector<PrefixChange> prefix_changes_;
  absl::Status read_status_;
  int64_t byte_count_ = 0;
  int part_index_ = 0;
  bool may_use_reserved_space_ = false;
};

// Writes any amount of data in bounded memory, by committing every few megabytes. It is not atomic,
// so write under a prefix that no reader knows yet, and publish that with a later transaction.
// Every method returns the status of the commit that it makes, if any. Not thread-safe.
class BulkWriter {
 public:
  // `store` must outlive the writer.
  explicit BulkWriter(Store& store) : store_(store), transaction_(store) {}

  // As in Transaction.
  absl::Status Put(const std::string& key, std::string value);
  absl::Status PutBlob(const std::string& key, std::string value);
  absl::Status PutDamaged(const std::string& key);
  absl::Status Erase(const std::string& key);

  // Returns once all earlier changes are synced. The destructor drops those that are not.
  absl::Status Flush();

 private:
  absl::Status FlushIfFull(size_t added_bytes);

  Store& store_;
  std::optional<Transaction> transaction_;
  size_t buffered_bytes_ = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_STORE_H_
