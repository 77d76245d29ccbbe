#include "daggerfleet/server/store/store.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/migration.h"
#include "daggerfleet/server/store/segments.h"
#include "daggerfleet/server/store/storage_engine.h"

namespace daggerfleet {
namespace {

// It exists while values of format 1 or 2 may still be in RocksDB's own blob files.
constexpr char kOldBlobsKey[] = "old_blobs";
constexpr size_t kMinOldBlobBytes = 32 << 10;

rocksdb::ReadOptions MakeReadOptions(const rocksdb::Snapshot* snapshot) {
  rocksdb::ReadOptions options;
  options.snapshot = snapshot;
  return options;
}

// Writes the new format number first, so that no older release opens a partly converted store.
absl::Status UpdateFormatNumber(Store& store) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> format, store.Get(keys::kFormat));
  ABSL_RETURN_IF_ERROR(ValidateStoreFormat(store.directory().string(), format.value_or("1")));
  if (format == absl::StrCat(kStoreFormat)) return absl::OkStatus();
  Transaction transaction(store);
  transaction.Put(keys::kFormat, absl::StrCat(kStoreFormat));
  if (format) transaction.Put(kOldBlobsKey, "");
  return transaction.Commit();
}

// RocksDB deletes one of its blob files once a compaction has dropped all of the file's values.
absl::Status RewriteOldBlobs(Store& store) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> marker, store.Get(kOldBlobsKey));
  if (!marker) return absl::OkStatus();
  BulkWriter writer(store);
  Transaction final_transaction(store);
  for (const char* prefix : {keys::kDataPrefix, keys::kRunPrefix}) {
    const auto rewrite_entry = [&](const Store::Entry& entry) {
      const std::string key(entry.key);
      if (!entry.is_blob && !entry.value.ok()) return writer.PutDamaged(key);
      if (entry.is_blob || entry.value->size() < kMinOldBlobBytes) return absl::OkStatus();
      return writer.Put(key, std::string(*entry.value));
    };
    ABSL_RETURN_IF_ERROR(store.ScanEntries(prefix, keys::MakePrefixEnd(prefix), rewrite_entry));
    final_transaction.PurgePrefix(prefix);
  }
  ABSL_RETURN_IF_ERROR(writer.Flush());
  final_transaction.Erase(kOldBlobsKey);
  return final_transaction.Commit();
}

}  // namespace

absl::Status ValidateStoreFormat(std::string_view source, std::string_view format) {
  if (int number = 0; absl::SimpleAtoi(format, &number) && number >= 1 && number <= kStoreFormat) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrFormat(
      "%s has format %s, but this release reads formats 1 to %d: upgrade daggerfleet", source,
      format, kStoreFormat));
}

bool IsKnownDamage(const absl::Status& status) { return status == MakeKnownDamageError(); }

Store::Store(std::shared_ptr<StorageEngine> engine, std::filesystem::path directory)
    : engine_(std::move(engine)), directory_(std::move(directory)) {}

Store::~Store() {
  if (snapshot_ != nullptr) engine_->index().db().ReleaseSnapshot(snapshot_);
}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::filesystem::path& directory,
                                                   rocksdb::Env* env) {
  const std::filesystem::path database_directory = directory / kDatabaseDirectory;
  ABSL_RETURN_IF_ERROR(CreatePrivateDirectory(database_directory));
  // The reserve of a running server must not be released.
  ABSL_RETURN_IF_ERROR(DatabaseLock::Acquire(database_directory).status());
  DiskReserve reserve(database_directory);
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Index> index, Index::Open(database_directory, env));
  std::unique_ptr<Store> store(new Store(
      std::make_shared<StorageEngine>(std::move(index), std::move(reserve), database_directory),
      directory));
  ABSL_RETURN_IF_ERROR(UpdateFormatNumber(*store));
  ABSL_RETURN_IF_ERROR(MigrateStore(*store));
  ABSL_RETURN_IF_ERROR(RewriteOldBlobs(*store));
  ABSL_RETURN_IF_ERROR(EraseOrphanSegments(*store));
  // On a full disk, the store opens for reads and deletions.
  store->engine_->AcquireReserve().IgnoreError();
  return store;
}

std::unique_ptr<const Store> Store::CreateSnapshot() const {
  std::unique_ptr<Store> view(new Store(engine_, directory_));
  view->snapshot_ = engine_->index().db().GetSnapshot();
  return view;
}

absl::StatusOr<std::optional<std::string>> Store::Get(const std::string& key) const {
  absl::StatusOr<std::optional<IndexValue>> value = engine_->index().Get(key, snapshot_);
  if (!value.ok()) return engine_->LoadValue(key, value.status(), snapshot_);
  if (!value->has_value()) return std::nullopt;
  return engine_->LoadValue(key, std::move(**value), snapshot_);
}

std::vector<absl::StatusOr<std::optional<std::string>>> Store::MultiGet(
    std::span<const std::string> keys) const {
  if (snapshot_ == nullptr) return CreateSnapshot()->MultiGet(keys);
  std::vector<absl::StatusOr<std::optional<std::string>>> values;
  values.reserve(keys.size());
  for (const std::string& key : keys) values.push_back(Get(key));
  return values;
}

absl::Status Store::ScanEntries(const std::string& begin, const std::string& end,
                                EntryVisitor visit) const {
  const auto visit_value = [&](std::string_view key, absl::StatusOr<IndexValue> index_value) {
    const bool is_blob = index_value.ok() && index_value->blob;
    const absl::StatusOr<std::optional<std::string>> value =
        engine_->LoadValue(key, std::move(index_value), snapshot_);
    if (absl::IsDataLoss(value.status())) return visit({key, value.status(), is_blob});
    if (!value.ok() || !value->has_value()) return value.status();
    return visit({key, std::string_view(**value), is_blob});
  };
  return engine_->index().Scan(begin, end, visit_value, MakeReadOptions(snapshot_));
}

absl::Status Store::Scan(const std::string& begin, const std::string& end,
                         ValueVisitor visit) const {
  return ScanEntries(begin, end, [&](const Entry& entry) {
    return entry.value.ok() ? visit(*entry.value) : entry.value.status();
  });
}

absl::Status Store::ScanKeys(const std::string& begin, const std::string& end,
                             KeyVisitor visit) const {
  const auto visit_value = [&](std::string_view key, const absl::StatusOr<IndexValue>& value) {
    if (!value.ok()) return visit(key, 0);
    return visit(key, value->blob ? value->blob->value_bytes : std::ssize(value->inline_value));
  };
  return engine_->index().Scan(begin, end, visit_value, MakeReadOptions(snapshot_));
}

absl::StatusOr<std::vector<std::string>> Store::VerifyChecksums() const {
  Index& index = engine_->index();
  ABSL_RETURN_IF_ERROR(index.VerifyTables());
  index.RewriteDamagedTables(/*stop=*/{}).IgnoreError();  // It is repeated in the background.
  return index.GetCorrections().corrected;
}

absl::StatusOr<std::shared_ptr<const StagedBlob>> Store::StageBlob(std::string_view prefix,
                                                                   std::string_view value) {
  ABSL_RETURN_IF_ERROR(engine_->GetWriteError());
  const std::string group(GetBlobGroup(prefix));
  absl::StatusOr<BlobFiles::AppendedBlobs> appended =
      engine_->blob_files().AppendValues(group, std::span(&value, 1));
  // It is garbage unless a commit gives it a key. A sweep waits for the result to be released.
  engine_->reclaimer().AddGarbage(group, std::ssize(value));
  ABSL_RETURN_IF_ERROR(engine_->RecordWriteStatus(appended.status()));
  return std::make_shared<const StagedBlob>(*std::move(appended));
}

void Store::ReportDamage(std::string_view key, std::string_view reason) const {
  engine_->ReportDamage(key, reason);
}

std::vector<std::string> Store::TakeDamagedKeys() { return engine_->TakeDamagedKeys(); }

absl::Status Store::WaitForReclamation(absl::FunctionRef<bool()> should_continue) const {
  return engine_->reclaimer().WaitForPurges(should_continue);
}

absl::Status Store::ResumeWrites() { return engine_->ResumeWrites(); }

const Store::CommitStats& Store::commit_stats() const { return engine_->commit_stats(); }

}  // namespace daggerfleet
