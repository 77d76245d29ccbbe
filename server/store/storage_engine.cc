#include "daggerfleet/server/store/storage_engine.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/log.h"

namespace daggerfleet {

StorageEngine::StorageEngine(std::unique_ptr<Index> index, DiskReserve reserve,
                             const std::filesystem::path& database_directory)
    : index_(std::move(index)),
      blob_files_(*index_, database_directory),
      reserve_(std::move(reserve)),
      reclaimer_(*index_, blob_files_) {}

StorageEngine::~StorageEngine() {
  // On a full disk, the next start needs the reserve.
  const absl::MutexLock lock(reserve_mu_);
  if (commit_stats_.writable) reserve_.Release();
}

absl::StatusOr<std::optional<std::string>> StorageEngine::LoadValue(
    std::string_view key, absl::StatusOr<IndexValue> value, const rocksdb::Snapshot* snapshot) {
  while (value.ok()) {
    if (!value->blob) return std::move(value->inline_value);
    absl::StatusOr<std::string> blob = blob_files_.ReadValue(*value->blob);
    if (blob.ok()) return *std::move(blob);
    ABSL_ASSIGN_OR_RETURN(std::optional<IndexValue> current, index_->Get(key, snapshot));
    if (!current) return std::nullopt;
    if (current->blob == value->blob) {
      value = blob.status();
    } else {
      value = *std::move(current);
    }
  }
  if (absl::IsDataLoss(value.status())) ReportDamage(key, value.status().message());
  return value.status();
}

void StorageEngine::ReportDamage(std::string_view key, std::string_view reason) {
  const absl::MutexLock lock(damage_mu_);
  if (!damaged_keys_.emplace(key).second) return;
  queued_damaged_keys_.emplace_back(key);
  LogEvent(kError, "record_damaged", {{"key", key}, {"reason", reason}});
}

std::vector<std::string> StorageEngine::TakeDamagedKeys() {
  const absl::MutexLock lock(damage_mu_);
  return std::exchange(queued_damaged_keys_, {});
}

absl::Status StorageEngine::GetWriteError() {
  const absl::MutexLock lock(error_mu_);
  return write_error_;
}

absl::Status StorageEngine::RecordWriteStatus(absl::Status status) {
  if (status.ok()) return status;
  const absl::MutexLock lock(error_mu_);
  write_error_ = status;
  commit_stats_.writable = false;
  return status;
}

absl::Status StorageEngine::UseReservedSpace() {
  const absl::MutexLock lock(reserve_mu_);
  reserve_.Release();
  return index_->Resume();
}

absl::Status StorageEngine::AcquireReserve() {
  const absl::MutexLock lock(reserve_mu_);
  // On a full disk, the reserve is left to the purge that it was released for, or that needs it.
  const bool is_needed =
      (reserve_.is_released() && reclaimer_.HasPendingPurges()) || reclaimer_.HasFailedPurge();
  absl::Status status = reserve_.Acquire();
  if (status.ok()) status = reserve_.CheckFreeSpace();
  if (!status.ok() && is_needed) reserve_.Release();
  return RecordWriteStatus(status);
}

absl::Status StorageEngine::ResumeWrites() {
  ABSL_RETURN_IF_ERROR(AcquireReserve());
  ABSL_RETURN_IF_ERROR(RecordWriteStatus(index_->Resume()));
  const absl::MutexLock lock(error_mu_);
  write_error_ = absl::OkStatus();
  commit_stats_.writable = true;
  return write_error_;
}

}  // namespace daggerfleet
