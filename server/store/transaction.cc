// Implements Transaction and BulkWriter, which store.h declares.

#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/storage_engine.h"
#include "daggerfleet/server/store/store.h"

namespace daggerfleet {
namespace {

constexpr size_t kMinBlobBytes = 64 << 10;
constexpr size_t kBulkCommitBytes = 4 * kMiB;

// The new blobs of one group.
struct BlobGroupChanges {
  std::vector<std::string_view> keys;
  std::vector<std::string_view> values;
  BlobFiles::AppendedBlobs appended;
};

// Returns the stored size of the blob at `key`, or 0 if it has none.
int64_t GetBlobBytes(const Index& index, std::string_view key) {
  const std::optional<IndexValue> value = index.Get(key).value_or(std::nullopt);
  return value && value->blob ? value->blob->stored_bytes : 0;
}

}  // namespace

absl::StatusOr<std::optional<std::string>> Transaction::TryGet(const std::string& key) const {
  const auto it = changes_.find(key);
  if (it == changes_.end()) return store_.Get(key);
  const Change& change = it->second;
  switch (change.kind) {
    case ChangeKind::kErased:
      return std::nullopt;
    case ChangeKind::kDamaged:
      return MakeKnownDamageError();
    case ChangeKind::kStagedBlob:
      return store_.engine_->blob_files().ReadValue(change.staged_blob->appended.locations.front());
    default:
      return change.value;
  }
}

std::optional<std::string> Transaction::Get(const std::string& key) {
  absl::StatusOr<std::optional<std::string>> value = TryGet(key);
  read_status_.Update(value.status());
  return value.ok() ? *std::move(value) : std::nullopt;
}

void Transaction::Put(const std::string& key, std::string value) {
  const ChangeKind kind = value.size() < kMinBlobBytes ? ChangeKind::kInline : ChangeKind::kBlob;
  AddChange(key, {.kind = kind, .value = std::move(value)});
}

void Transaction::PutBlob(const std::string& key, std::string value) {
  AddChange(key, {.kind = ChangeKind::kBlob, .value = std::move(value)});
}

void Transaction::PutStagedBlob(const std::string& key, std::shared_ptr<const StagedBlob> blob) {
  AddChange(key, {.kind = ChangeKind::kStagedBlob, .staged_blob = std::move(blob)});
}

void Transaction::PutDamaged(const std::string& key) {
  AddChange(key, {.kind = ChangeKind::kDamaged});
}

void Transaction::Erase(const std::string& key) { AddChange(key, {.kind = ChangeKind::kErased}); }

void Transaction::ErasePrefix(std::string prefix) {
  prefix_changes_.push_back({std::move(prefix), /*is_erased=*/true, part_index_});
}

void Transaction::PurgePrefix(std::string prefix) {
  prefix_changes_.push_back({std::move(prefix), /*is_erased=*/false, part_index_});
}

absl::Status Transaction::EndPart() {
  ++part_index_;
  return std::exchange(read_status_, absl::OkStatus());
}

void Transaction::DiscardPart(int part_index) {
  std::erase_if(changes_, [&](const auto& entry) { return entry.second.part_index == part_index; });
  std::erase_if(prefix_changes_,
                [&](const PrefixChange& change) { return change.part_index == part_index; });
}

absl::Status Transaction::Commit() {
  ABSL_RETURN_IF_ERROR(read_status_);
  if (changes_.empty() && prefix_changes_.empty()) return absl::OkStatus();
  StorageEngine& engine = *store_.engine_;
  const auto start_time = std::chrono::steady_clock::now();
  const absl::Cleanup record_duration = [&] {
    ++engine.commit_stats().commit_count;
    engine.commit_stats().commit_seconds +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time).count();
  };
  absl::Status status = engine.GetWriteError();
  if (status.ok()) status = engine.RecordWriteStatus(WriteChanges());
  if (status.ok() || !(may_use_reserved_space_ || OnlyErases())) return status;
  // Another program could take the reserve once it is released, so that is the last resort.
  if (engine.index().Resume().ok() && WriteChanges().ok()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(engine.UseReservedSpace());
  return WriteChanges();
}

void Transaction::AddChange(const std::string& key, Change change) {
  if (change.kind == ChangeKind::kBlob && (change.value.empty() || GetBlobGroup(key).empty())) {
    change.kind = ChangeKind::kInline;
  }
  change.part_index = part_index_;
  byte_count_ += std::ssize(change.value);
  changes_.insert_or_assign(key, std::move(change));
}

bool Transaction::OnlyErases() const {
  return std::ranges::all_of(changes_ | std::views::values, [](const Change& change) {
    return change.kind == ChangeKind::kErased;
  });
}

absl::Status Transaction::WriteChanges() {
  StorageEngine& engine = *store_.engine_;
  Index& index = engine.index();
  std::map<std::string_view, BlobGroupChanges> blobs_by_group;
  std::map<std::string_view, int64_t> garbage_bytes_by_group;
  for (const auto& [key, change] : changes_) {
    // A small value rarely replaces a blob, and a later sweep finds the garbage if it does.
    if (change.kind == ChangeKind::kInline) continue;
    if (const int64_t byte_count = GetBlobBytes(index, key); byte_count > 0) {
      garbage_bytes_by_group[GetBlobGroup(key)] += byte_count;
    }
    if (change.kind != ChangeKind::kBlob) continue;
    BlobGroupChanges& blobs = blobs_by_group[GetBlobGroup(key)];
    blobs.keys.push_back(key);
    blobs.values.push_back(change.value);
  }
  absl::Cleanup abandon_blobs = [&] {
    for (const auto& [group, blobs] : blobs_by_group) {
      for (const std::string_view value : blobs.values) {
        engine.reclaimer().AddGarbage(group, std::ssize(value));
      }
    }
  };
  for (auto& [group, blobs] : blobs_by_group) {
    ABSL_ASSIGN_OR_RETURN(blobs.appended, engine.blob_files().AppendValues(group, blobs.values));
  }

  ABSL_RETURN_IF_ERROR(index.Write([&](rocksdb::WriteBatch& batch) {
    absl::Status status;
    for (const auto& [key, change] : changes_) {
      if (change.kind == ChangeKind::kInline) {
        status.Update(ToAbslStatus("write", batch.Put(key, change.value)));
      } else if (change.kind == ChangeKind::kErased) {
        status.Update(ToAbslStatus("write", batch.Delete(key)));
      } else if (change.kind == ChangeKind::kDamaged) {
        status.Update(index.PutBlobLocation(batch, key, {}));
      } else if (change.kind == ChangeKind::kStagedBlob) {
        status.Update(index.PutBlobLocation(batch, key, change.staged_blob->appended.locations[0]));
      }
    }
    for (const BlobGroupChanges& blobs : blobs_by_group | std::views::values) {
      for (const auto& [key, location] : std::views::zip(blobs.keys, blobs.appended.locations)) {
        status.Update(index.PutBlobLocation(batch, key, location));
      }
    }
    for (const PrefixChange& change : prefix_changes_) {
      status.Update(AddPurgeRequest(batch, change.prefix));
      if (!change.is_erased) continue;
      const std::string end = keys::MakePrefixEnd(change.prefix);
      status.Update(ToAbslStatus("write", batch.DeleteRange(change.prefix, end)));
    }
    return status;
  }));

  std::move(abandon_blobs).Cancel();
  for (const auto& [group, byte_count] : garbage_bytes_by_group) {
    engine.reclaimer().AddGarbage(group, byte_count);
  }
  if (!prefix_changes_.empty()) engine.reclaimer().NotifyPurgeRequested();
  return absl::OkStatus();
}

absl::Status BulkWriter::Put(const std::string& key, std::string value) {
  const size_t byte_count = key.size() + value.size();
  transaction_->Put(key, std::move(value));
  return FlushIfFull(byte_count);
}

absl::Status BulkWriter::PutBlob(const std::string& key, std::string value) {
  const size_t byte_count = key.size() + value.size();
  transaction_->PutBlob(key, std::move(value));
  return FlushIfFull(byte_count);
}

absl::Status BulkWriter::PutDamaged(const std::string& key) {
  transaction_->PutDamaged(key);
  return FlushIfFull(key.size());
}

absl::Status BulkWriter::Erase(const std::string& key) {
  transaction_->Erase(key);
  return FlushIfFull(key.size());
}

absl::Status BulkWriter::Flush() {
  absl::Status status = transaction_->Commit();
  transaction_.emplace(store_);
  buffered_bytes_ = 0;
  return status;
}

absl::Status BulkWriter::FlushIfFull(size_t added_bytes) {
  buffered_bytes_ += added_bytes;
  return buffered_bytes_ < kBulkCommitBytes ? absl::OkStatus() : Flush();
}

}  // namespace daggerfleet
