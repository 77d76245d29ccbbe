#include "daggerfleet/server/store/space_reclaimer.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/core/util/uuid.h"
#include "daggerfleet/server/store/keys.h"

namespace daggerfleet {
namespace {

// Followed by a UUID. The value is the prefix to purge.
constexpr char kPurgeKeyPrefix[] = "\377purge/";
// How often garbage is collected, and a failed purge is repeated.
constexpr absl::Duration kTickInterval = absl::Seconds(2);
constexpr int64_t kMinGarbageBytes = 4 * kMiB;
// Blobs are moved in commits of at most this size. Each blocks other commits while it checks its
// keys.
constexpr int64_t kMaxMovedBytes = 4 * kMiB;
constexpr size_t kMaxMovedKeys = 256;

enum class SweepMode : uint8_t { kAnyGarbage, kMostlyGarbage };

// One mark-and-sweep collection of the blob files that hold the keys under a prefix.
class BlobSweep {
 public:
  BlobSweep(Index& index, BlobFiles& blob_files, const std::string& prefix, std::stop_token stop)
      : index_(index),
        blob_files_(blob_files),
        prefix_(GetBlobGroup(prefix).empty() ? prefix : GetBlobGroup(prefix)),
        stop_(std::move(stop)) {}

  absl::Status CollectGarbage(SweepMode mode) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<BlobFile> files, blob_files_.SealFiles(prefix_, stop_));
    if (files.empty()) return absl::OkStatus();
    // Until this succeeds, a restart could recover a failed commit that refers to these files.
    ABSL_RETURN_IF_ERROR(index_.Resume());
    for (const BlobFile& file : files) files_by_id_[file.id].file = file;
    ABSL_RETURN_IF_ERROR(ScanBlobs([&](std::string_view /*key*/, const BlobLocation& location) {
      files_by_id_[location.file_id].live_bytes += location.stored_bytes;
      return absl::OkStatus();
    }));
    // Unused files go first, since that needs no free space.
    ABSL_RETURN_IF_ERROR(DeleteFilesIf(IsUnused));
    std::erase_if(files_by_id_, [&](const auto& entry) {
      std::error_code error;
      const auto file_bytes =
          static_cast<int64_t>(std::filesystem::file_size(blob_files_.GetPath(entry.first), error));
      return entry.second.live_bytes * (mode == SweepMode::kAnyGarbage ? 1 : 2) >= file_bytes;
    });
    if (files_by_id_.empty()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(ScanBlobs(std::bind_front(&BlobSweep::QueueMove, this)));
    ABSL_RETURN_IF_ERROR(MoveQueuedBlobs());
    // What is still counted as live has been erased since it was counted.
    return DeleteFilesIf([](const FileUsage& /*usage*/) { return true; });
  }

 private:
  struct FileUsage {
    BlobFile file;
    int64_t live_bytes = 0;
  };
  using BlobVisitor = absl::FunctionRef<absl::Status(std::string_view, const BlobLocation&)>;

  static bool IsUnused(const FileUsage& usage) { return usage.live_bytes == 0; }

  // Visits the blobs that are in `files_by_id_`.
  absl::Status ScanBlobs(BlobVisitor visit) {
    return index_.Scan(prefix_, keys::MakePrefixEnd(prefix_),
                       [&](std::string_view key, const absl::StatusOr<IndexValue>& value) {
                         if (stop_.stop_requested()) return absl::CancelledError();
                         return value.ok() && value->blob &&
                                        files_by_id_.contains(value->blob->file_id)
                                    ? visit(key, *value->blob)
                                    : absl::OkStatus();
                       });
  }

  absl::Status QueueMove(std::string_view key, const BlobLocation& location) {
    if (queued_bytes_ >= kMaxMovedBytes || queued_keys_.size() >= kMaxMovedKeys ||
        (!queued_keys_.empty() && GetBlobGroup(key) != GetBlobGroup(queued_keys_.front()))) {
      ABSL_RETURN_IF_ERROR(MoveQueuedBlobs());
    }
    queued_keys_.emplace_back(key);
    queued_locations_.push_back(location);
    queued_bytes_ += location.stored_bytes;
    return absl::OkStatus();
  }

  absl::Status MoveQueuedBlobs() {
    const std::vector<std::string> keys = std::exchange(queued_keys_, {});
    const std::vector<BlobLocation> locations = std::exchange(queued_locations_, {});
    queued_bytes_ = 0;
    if (keys.empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const BlobFiles::AppendedBlobs copies,
                          blob_files_.CopyBlobs(GetBlobGroup(keys.front()), locations));
    ABSL_RETURN_IF_ERROR(index_.Write([&](rocksdb::WriteBatch& batch) -> absl::Status {
      for (const auto& [key, location, copy] : std::views::zip(keys, locations, copies.locations)) {
        // A commit may have erased or overwritten the key since the scan began.
        ABSL_ASSIGN_OR_RETURN(const std::optional<IndexValue> current, index_.Get(key));
        if (!current || current->blob != location) continue;
        ABSL_RETURN_IF_ERROR(index_.PutBlobLocation(batch, key, copy));
      }
      return absl::OkStatus();
    }));
    bool has_unused_file = false;
    for (const BlobLocation& location : locations) {
      const auto it = files_by_id_.find(location.file_id);
      if (it == files_by_id_.end()) continue;
      it->second.live_bytes -= location.stored_bytes;
      has_unused_file |= IsUnused(it->second);
    }
    return has_unused_file ? DeleteFilesIf(IsUnused) : absl::OkStatus();
  }

  absl::Status DeleteFilesIf(absl::FunctionRef<bool(const FileUsage&)> should_delete) {
    std::vector<BlobFile> files;
    for (const FileUsage& usage : files_by_id_ | std::views::values) {
      if (should_delete(usage)) files.push_back(usage.file);
    }
    if (files.empty()) return absl::OkStatus();
    for (const BlobFile& file : files) files_by_id_.erase(file.id);
    ABSL_RETURN_IF_ERROR(index_.WaitForSnapshots(stop_));
    return blob_files_.DeleteFiles(files);
  }

  Index& index_;
  BlobFiles& blob_files_;
  const std::string prefix_;  // It covers whole groups.
  const std::stop_token stop_;
  std::map<uint64_t, FileUsage> files_by_id_;
  std::vector<std::string> queued_keys_;
  std::vector<BlobLocation> queued_locations_;
  int64_t queued_bytes_ = 0;
};

}  // namespace

absl::Status AddPurgeRequest(rocksdb::WriteBatch& batch, std::string_view prefix) {
  return ToAbslStatus("write", batch.Put(kPurgeKeyPrefix + GenerateUuid(), prefix));
}

SpaceReclaimer::SpaceReclaimer(Index& index, BlobFiles& blob_files)
    : index_(index),
      blob_files_(blob_files),
      thread_(std::bind_front(&SpaceReclaimer::RunLoop, this)) {}

void SpaceReclaimer::NotifyPurgeRequested() {
  const absl::MutexLock lock(mu_);
  has_purge_request_ = true;
}

void SpaceReclaimer::AddGarbage(std::string_view group, int64_t byte_count) {
  const absl::MutexLock lock(mu_);
  garbage_bytes_by_group_[std::string(group)] += byte_count;
}

bool SpaceReclaimer::HasPendingPurges() const {
  const absl::StatusOr<PrefixesByKey> requests = ReadPurgeRequests();
  return requests.ok() && !requests->empty();
}

bool SpaceReclaimer::HasFailedPurge() {
  const absl::MutexLock lock(mu_);
  return has_failed_purge_;
}

absl::Status SpaceReclaimer::WaitForPurges(absl::FunctionRef<bool()> should_continue) {
  absl::ReleasableMutexLock initial_lock(mu_);
  const int64_t initial_failure_count = failed_purge_count_;
  has_purge_request_ = true;  // An attempt may have failed before this call.
  initial_lock.Release();
  ABSL_ASSIGN_OR_RETURN(PrefixesByKey requests, ReadPurgeRequests());
  absl::Status status;
  const auto is_finished = [&] {
    std::erase_if(requests, [&](const auto& request) {
      const absl::StatusOr<std::optional<IndexValue>> value = index_.Get(request.first);
      return value.ok() && !value->has_value();
    });
    if (requests.empty()) return true;
    if (!should_continue()) status = absl::CancelledError();
    const absl::MutexLock lock(mu_);
    if (failed_purge_count_ > initial_failure_count) status = purge_error_;
    return !status.ok();
  };
  ABSL_RETURN_IF_ERROR(WaitUntil(is_finished, /*stop=*/{}));
  return status;
}

void SpaceReclaimer::RunLoop(const std::stop_token& stop) {
  const std::stop_callback wake_on_stop(stop, [this] { NotifyPurgeRequested(); });
  absl::Status purge_status;
  while (!stop.stop_requested()) {
    // Only a repair can cure DataLoss.
    bool should_purge = !purge_status.ok() && !absl::IsDataLoss(purge_status);
    std::vector<std::string> groups;
    {
      const absl::MutexLock lock(mu_);
      mu_.AwaitWithTimeout(absl::Condition(&has_purge_request_), kTickInterval);
      should_purge |= std::exchange(has_purge_request_, false);
      for (const auto& [group, byte_count] : garbage_bytes_by_group_) {
        if (byte_count >= kMinGarbageBytes) groups.push_back(group);
      }
      for (const std::string& group : groups) garbage_bytes_by_group_.erase(group);
    }
    if (stop.stop_requested()) return;
    if (should_purge) {
      const bool had_failed = !purge_status.ok();
      purge_status = ExecutePurges(stop);
      if (!purge_status.ok() && !had_failed && !stop.stop_requested()) {
        LogEvent(kError, "purge_delayed", {{"reason", purge_status.message()}});
      }
      const absl::MutexLock lock(mu_);
      has_failed_purge_ = absl::IsUnavailable(purge_status);
      failed_purge_count_ += purge_status.ok() ? 0 : 1;
      if (!purge_status.ok()) purge_error_ = purge_status;
    }
    for (const std::string& group : groups) {
      BlobSweep sweep(index_, blob_files_, group, stop);
      if (!sweep.CollectGarbage(SweepMode::kMostlyGarbage).ok())
        AddGarbage(group, kMinGarbageBytes);
    }
    index_.RewriteDamagedTables(stop).IgnoreError();  // The next tick repeats it.
  }
}

absl::StatusOr<SpaceReclaimer::PrefixesByKey> SpaceReclaimer::ReadPurgeRequests() const {
  PrefixesByKey requests;
  ABSL_RETURN_IF_ERROR(
      index_.Scan(kPurgeKeyPrefix, keys::MakePrefixEnd(kPurgeKeyPrefix),
                  [&](std::string_view key, const absl::StatusOr<IndexValue>& value) {
                    if (value.ok()) requests.emplace(key, value->inline_value);
                    return value.status();
                  }));
  return requests;
}

absl::Status SpaceReclaimer::ExecutePurges(const std::stop_token& stop) {
  ABSL_ASSIGN_OR_RETURN(const PrefixesByKey requests, ReadPurgeRequests());
  if (requests.empty()) return absl::OkStatus();
  const std::vector<std::string> prefixes(std::from_range, requests | std::views::values);
  // A sweep that lacks the space to move blobs must not hold up one that only deletes files.
  absl::Status status;
  for (const std::string& prefix : prefixes) {
    status.Update(
        BlobSweep(index_, blob_files_, prefix, stop).CollectGarbage(SweepMode::kAnyGarbage));
  }
  ABSL_RETURN_IF_ERROR(status);
  ABSL_RETURN_IF_ERROR(index_.Resume());
  ABSL_RETURN_IF_ERROR(index_.PurgePrefixes(prefixes, stop));
  return index_.Write([&](rocksdb::WriteBatch& batch) -> absl::Status {
    for (const std::string& key : requests | std::views::keys) {
      ABSL_RETURN_IF_ERROR(ToAbslStatus("write", batch.Delete(key)));
    }
    return absl::OkStatus();
  });
}

}  // namespace daggerfleet
