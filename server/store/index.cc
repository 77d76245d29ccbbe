#include "daggerfleet/server/store/index.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <limits>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/server/store/keys.h"
#include "rocksdb/listener.h"
#include "rocksdb/table.h"

namespace daggerfleet {
namespace {

namespace fs = std::filesystem;

// A blob's location is a wide column, which no plain value of an older store can be taken for.
constexpr std::string_view kBlobColumn = "blob";
// A key that never has a value. Erasing it is a write that changes nothing.
constexpr char kUnusedKey[] = "\xff";
constexpr absl::Duration kPollInterval = absl::Milliseconds(10);

// By default, RocksDB recovers only from ENOSPC. A corrupt table, or another I/O error such as
// EDQUOT or EFBIG, stops writes until the next start. With this, DB::Resume() recovers from any I/O
// error.
class ErrorListener : public rocksdb::EventListener {
 public:
  explicit ErrorListener(std::atomic<bool>& has_unreadable_table)
      : has_unreadable_table_(has_unreadable_table) {}

  void OnBackgroundError(rocksdb::BackgroundErrorReason reason, rocksdb::Status* error) override {
    if (reason == rocksdb::BackgroundErrorReason::kCompaction) {
      if (error->IsCorruption()) has_unreadable_table_ = true;
      *error = rocksdb::Status::OK();  // It is retried, and writes do not depend on it.
    } else if (error->IsIOError()) {
      *error = rocksdb::Status(*error, rocksdb::Status::kHardError);
    }
  }

  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status /*error*/,
                            bool* is_automatic) override {
    *is_automatic = false;
  }

 private:
  std::atomic<bool>& has_unreadable_table_;
};

IndexValue ParseColumns(const rocksdb::WideColumns& columns) {
  IndexValue value;
  for (const rocksdb::WideColumn& column : columns) {
    if (column.name() != kBlobColumn) {
      value.inline_value = column.value().ToString();
    } else if (value.blob.emplace(); column.value().size() == sizeof(BlobLocation)) {
      std::memcpy(&*value.blob, column.value().data(), sizeof(BlobLocation));
    }
  }
  return value;
}

// Returns the names of the tables and the write-ahead logs.
absl::StatusOr<std::set<std::string>> ListDataFiles(const fs::path& database_directory) {
  std::vector<std::string> names;
  ABSL_RETURN_IF_ERROR(
      ToAbslStatus("read", rocksdb::Env::Default()->GetChildren(database_directory, &names)));
  std::erase_if(names, [](const std::string& name) {
    return !name.ends_with(".sst") && !name.ends_with(".log");
  });
  return std::set(names.begin(), names.end());
}

std::vector<rocksdb::LiveFileMetaData> ListLiveTables(rocksdb::DB& db) {
  std::vector<rocksdb::LiveFileMetaData> tables;
  db.GetLiveFilesMetaData(&tables);
  return tables;
}

absl::Status EraseUnusedKey(rocksdb::WriteBatch& batch) {
  return ToAbslStatus("write", batch.Delete(kUnusedKey));
}

}  // namespace

absl::Status ToAbslStatus(std::string_view operation, const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  // A rejected write loses nothing, and its sender must retry.
  const bool is_data_loss = status.IsCorruption() && operation != "write";
  return {is_data_loss ? absl::StatusCode::kDataLoss : absl::StatusCode::kUnavailable,
          absl::StrCat("the server cannot ", operation, " its store: ", status.ToString(),
                       status.IsCorruption() ? "; stop it, and run `daggerfleet repair`" : "")};
}

absl::Status WaitUntil(absl::FunctionRef<bool()> condition, const std::stop_token& stop) {
  while (!condition()) {
    if (stop.stop_requested()) return absl::CancelledError();
    absl::SleepFor(kPollInterval);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<DatabaseLock>> DatabaseLock::Acquire(
    const fs::path& database_directory) {
  const fs::path path = database_directory / "LOCK";
  std::unique_ptr<DatabaseLock> lock(new DatabaseLock());
  const rocksdb::Status status = rocksdb::Env::Default()->LockFile(path, &lock->lock_);
  if (status.ok()) return lock;
  // LockFile() also fails if the file is inaccessible.
  if (access(path.c_str(), R_OK | W_OK) != 0) return ToAbslStatus("open", status);
  return absl::FailedPreconditionError(absl::StrFormat("another server is using %s (%s)",
                                                       database_directory.parent_path().string(),
                                                       status.ToString()));
}

DatabaseLock::~DatabaseLock() {
  if (lock_ != nullptr) rocksdb::Env::Default()->UnlockFile(lock_).PermitUncheckedError();
}

rocksdb::Options Index::MakeOptions() {
  rocksdb::Options options;
  options.compression = rocksdb::kLZ4Compression;
  // This bounds the memtables' memory, and the log that a restart replays.
  options.write_buffer_size = 16 * kMiB;
  options.max_write_buffer_number = 3;
  // A preallocation that fails on a full disk would keep the space that a deletion needs.
  options.allow_fallocate = false;
  // Index blocks are read on demand into the block cache, so memory does not grow with the keys.
  rocksdb::BlockBasedTableOptions table_options;
  table_options.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table_options.cache_index_and_filter_blocks = true;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table_options));
  // Recovery may drop only a torn final write. The default mode silently drops everything after a
  // corrupt record, including acked batches.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  options.max_file_opening_threads = 1;
  options.max_open_files = 256;
  options.keep_log_file_num = 3;
  options.info_log_level = rocksdb::WARN_LEVEL;
  return options;
}

absl::StatusOr<std::unique_ptr<Index>> Index::Open(const fs::path& database_directory,
                                                   rocksdb::Env* env, DamagePolicy policy) {
  std::unique_ptr<Index> index(new Index());
  index->directory_ = database_directory;
  {
    ABSL_ASSIGN_OR_RETURN(const auto lock, DatabaseLock::Acquire(database_directory));
    absl::StatusOr<FileCorrections> corrections = CorrectFromMirrors(database_directory, policy);
    if (!corrections.ok()) {
      const std::string_view reason = corrections.status().message();
      return ToAbslStatus("open", absl::IsDataLoss(corrections.status())
                                      ? rocksdb::Status::Corruption(reason)
                                      : rocksdb::Status::IOError(reason));
    }
    index->corrections_at_open_ = *std::move(corrections);
  }
  for (const std::string& description : index->corrections_at_open_.corrected) {
    LogEvent(kWarning, "index_file_corrected", {{"description", description}});
  }
  index->file_system_ = std::make_shared<MirroredFileSystem>(
      env == nullptr ? rocksdb::FileSystem::Default() : env->GetFileSystem());
  index->env_ = rocksdb::NewCompositeEnv(index->file_system_);

  rocksdb::Options options = MakeOptions();
  options.env = index->env_.get();
  options.listeners.push_back(std::make_shared<ErrorListener>(index->has_unreadable_table_));
  // A new database would delete the tables of one that has lost its file CURRENT.
  ABSL_ASSIGN_OR_RETURN(const std::set<std::string> files, ListDataFiles(database_directory));
  options.create_if_missing = files.empty();
  if (policy == DamagePolicy::kSkip) {
    options.wal_recovery_mode = rocksdb::WALRecoveryMode::kSkipAnyCorruptedRecords;
    options.disable_auto_compactions = true;
  }
  rocksdb::Status status = rocksdb::DB::Open(options, database_directory, &index->db_);
  if (status.IsInvalidArgument() || status.IsPathNotFound()) {
    status = rocksdb::Status::Corruption("a file is missing", status.ToString());
  }
  ABSL_RETURN_IF_ERROR(ToAbslStatus("open", status));
  return index;
}

absl::StatusOr<std::optional<IndexValue>> Index::Get(std::string_view key,
                                                     const rocksdb::Snapshot* snapshot) const {
  rocksdb::ReadOptions options;
  options.snapshot = snapshot;
  rocksdb::PinnableWideColumns entity;
  const rocksdb::Status status = db_->GetEntity(options, db_->DefaultColumnFamily(), key, &entity);
  if (status.IsNotFound()) return std::nullopt;
  ABSL_RETURN_IF_ERROR(ToAbslStatus("read", status));
  return ParseColumns(entity.columns());
}

absl::Status Index::Scan(std::string_view begin, std::string_view end, Visitor visit,
                         rocksdb::ReadOptions options) const {
  const rocksdb::Slice upper_bound(end);
  options.iterate_upper_bound = &upper_bound;
  options.fill_cache = false;
  options.allow_unprepared_value = true;
  const std::unique_ptr<rocksdb::Iterator> iterator(db_->NewIterator(options));
  std::string key;
  for (iterator->Seek(begin); iterator->Valid();) {
    key = iterator->key().ToStringView();
    if (iterator->PrepareValue()) {
      ABSL_RETURN_IF_ERROR(visit(key, ParseColumns(iterator->columns())));
      iterator->Next();
    } else {
      ABSL_RETURN_IF_ERROR(visit(key, ToAbslStatus("read", iterator->status())));
      iterator->Seek(key + '\0');
    }
  }
  return ToAbslStatus("read", iterator->status());
}

absl::Status Index::PutBlobLocation(rocksdb::WriteBatch& batch, std::string_view key,
                                    const BlobLocation& location) const {
  const auto bytes = std::bit_cast<std::array<char, sizeof(BlobLocation)>>(location);
  const rocksdb::WideColumns columns = {{kBlobColumn, rocksdb::Slice(bytes.data(), bytes.size())}};
  return ToAbslStatus("write", batch.PutEntity(db_->DefaultColumnFamily(), key, columns));
}

absl::Status Index::Write(absl::FunctionRef<absl::Status(rocksdb::WriteBatch&)> fill) {
  rocksdb::WriteOptions options;
  options.sync = true;
  rocksdb::WriteBatch batch;
  const absl::MutexLock lock(write_mu_);
  ABSL_RETURN_IF_ERROR(fill(batch));
  return ToAbslStatus("write", db_->Write(options, &batch));
}

absl::Status Index::Resume() {
  return Write([&](rocksdb::WriteBatch& batch) {
    const absl::Status status = ToAbslStatus("write", db_->Resume());
    return status.ok() ? EraseUnusedKey(batch) : status;
  });
}

absl::Status Index::WaitForSnapshots(const std::stop_token& stop) const {
  const uint64_t sequence_number = db_->GetLatestSequenceNumber();
  return WaitUntil(
      [&] {
        uint64_t oldest = 0;  // It is 0 if there is no snapshot.
        db_->GetIntProperty(rocksdb::DB::Properties::kOldestSnapshotSequence, &oldest);
        return oldest == 0 || oldest >= sequence_number;
      },
      stop);
}

absl::Status Index::PurgePrefixes(const std::vector<std::string>& prefixes,
                                  const std::stop_token& stop) {
  ABSL_RETURN_IF_ERROR(WaitForSnapshots(stop));
  ABSL_ASSIGN_OR_RETURN(std::set<std::string> old_files, ListDataFiles(directory_));
  // A flush starts a new write-ahead log only if the current one is not empty.
  ABSL_RETURN_IF_ERROR(Write(EraseUnusedKey));
  rocksdb::FlushOptions flush_options;
  flush_options.allow_write_stall = true;
  ABSL_RETURN_IF_ERROR(ToAbslStatus("write", db_->Flush(flush_options)));
  for (const auto& table : ListLiveTables(*db_)) old_files.insert(table.relative_filename);
  for (const std::string& prefix : prefixes) {
    ABSL_RETURN_IF_ERROR(CompactRange(prefix, keys::MakePrefixEnd(prefix), stop));
  }
  // RocksDB deletes a replaced file in the background, once no scan uses it.
  return WaitUntil(
      [&] {
        for (const auto& table : ListLiveTables(*db_)) old_files.erase(table.relative_filename);
        return std::ranges::none_of(old_files, [&](const std::string& name) {
          return env_->FileExists(directory_ / name).ok();
        });
      },
      stop);
}

absl::Status Index::VerifyTables() {
  ABSL_RETURN_IF_ERROR(ToAbslStatus("verify", db_->VerifyChecksum()));
  for (const auto& table : ListLiveTables(*db_)) {
    constexpr int64_t kUnlimitedBytes = std::numeric_limits<int64_t>::max();
    const fs::path path = directory_ / table.relative_filename;
    if (!env_->FileExists(GetMirrorPath(path)).ok()) {
      // An older release wrote it, or the disk was full. Its replacement has a mirror.
      CompactRange(table.smallestkey, table.largestkey, /*stop=*/{}).IgnoreError();
      continue;
    }
    const bool has_valid_mirror =
        ReadFile(path, kUnlimitedBytes) == ReadFile(GetMirrorPath(path), kUnlimitedBytes);
    // A compaction may have replaced the table in the meantime.
    if (!has_valid_mirror && std::ranges::contains(ListLiveTables(*db_), table.file_number,
                                                   &rocksdb::LiveFileMetaData::file_number)) {
      file_system_->AddDamagedTable(path);
    }
  }
  return absl::OkStatus();
}

absl::Status Index::RewriteDamagedTables(const std::stop_token& stop) {
  if (has_unreadable_table_) {
    // Writes would eventually stall, waiting for a compaction that can never succeed.
    if (db_->GetOptions().disable_auto_compactions) return absl::OkStatus();
    LogEvent(kError, "compactions_stopped", {{"reason", "the index needs `daggerfleet repair`"}});
    return ToAbslStatus("write", db_->SetOptions({{"disable_auto_compactions", "true"}}));
  }
  const std::set<std::string> names = file_system_->GetDamagedTables();
  if (names.empty()) return absl::OkStatus();
  for (const auto& table : ListLiveTables(*db_)) {
    if (!names.contains(table.relative_filename)) continue;
    ABSL_RETURN_IF_ERROR(CompactRange(table.smallestkey, table.largestkey, stop));
  }
  return absl::OkStatus();
}

FileCorrections Index::GetCorrections() const {
  FileCorrections corrections = corrections_at_open_;
  for (const std::string& name : file_system_->GetDamagedTables()) {
    corrections.corrected.push_back(name + " was damaged in one of its two copies");
  }
  return corrections;
}

absl::Status Index::CompactRange(std::string_view first, std::string_view last,
                                 const std::stop_token& stop) {
  std::atomic<bool> is_cancelled = false;
  const std::stop_callback cancel(stop, [&] { is_cancelled = true; });
  rocksdb::CompactRangeOptions options;
  options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  options.allow_write_stall = true;
  options.canceled = &is_cancelled;
  const rocksdb::Slice begin(first);
  const rocksdb::Slice end(last);
  return ToAbslStatus("compact", db_->CompactRange(options, &begin, &end));
}

}  // namespace daggerfleet
