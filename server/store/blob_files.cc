#include "daggerfleet/server/store/blob_files.h"

#include <fcntl.h>

#include <algorithm>
#include <limits>

#include "absl/crc/crc32c.h"
#include "absl/random/random.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/posix_file.h"
#include "zstd.h"

namespace daggerfleet {
namespace {

// Followed by a group and a file id. The value is empty.
constexpr char kFileKeyPrefix[] = "\377file/";
constexpr int kIdDigits = 16;
// A purge rewrites whole files, one at a time.
constexpr int64_t kTargetFileBytes = 128 * kMiB;
// Every import has its own group, so the groups that are being appended to must be forgotten.
constexpr size_t kMaxOpenFiles = 4096;
// About as fast as LZ4, and it passes quickly over frames, which are already compressed.
constexpr int kCompressionLevel = -3;
// A larger value is a model's weights, which do not compress enough to justify a second buffer.
constexpr int64_t kMaxCompressedValueBytes = 32 * kMiB;
// A large write is synced in steps, so that it does not delay the syncs of other threads.
constexpr int64_t kMaxUnsyncedBytes = 8 * kMiB;

uint64_t ComputeChecksum(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
}

// Returns an empty string unless compression saves an eighth of `value`.
std::string CompressValue(std::string_view value) {
  if (std::ssize(value) > kMaxCompressedValueBytes) return "";
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  const size_t max_bytes = value.size() / 8 * 7;
  std::string compressed;
  compressed.resize_and_overwrite(max_bytes, [&](char* buffer, size_t /*capacity*/) {
    const size_t result = ZSTD_compressCCtx(context.get(), buffer, max_bytes, value.data(),
                                            value.size(), kCompressionLevel);
    return ZSTD_isError(result) != 0 ? 0 : result;
  });
  compressed.shrink_to_fit();
  return compressed;
}

absl::Status WriteAndSync(const std::filesystem::path& path, int64_t offset,
                          std::span<const std::string_view> contents) {
  ABSL_ASSIGN_OR_RETURN(const PosixFile file, PosixFile::Open(path, O_WRONLY));
  int64_t synced_offset = offset;
  for (std::string_view bytes : contents) {
    while (!bytes.empty()) {
      if (offset - synced_offset >= kMaxUnsyncedBytes) {
        ABSL_RETURN_IF_ERROR(file.Sync());
        synced_offset = offset;
      }
      const std::string_view chunk = bytes.substr(0, kMaxUnsyncedBytes);
      ABSL_RETURN_IF_ERROR(file.Write(offset, chunk));
      offset += std::ssize(chunk);
      bytes.remove_prefix(chunk.size());
    }
  }
  return file.Sync();
}

}  // namespace

std::string_view GetBlobGroup(std::string_view key) {
  const size_t second_slash = key.find('/', key.find('/') + 1);
  return second_slash == std::string_view::npos ? "" : key.substr(0, second_slash + 1);
}

absl::Status MakeKnownDamageError() { return absl::DataLossError("it was lost to earlier damage"); }

std::string BlobFile::MakeIndexKey() const {
  return absl::StrCat(kFileKeyPrefix, group, absl::Hex(id, absl::kZeroPad16));
}

absl::StatusOr<BlobFiles::AppendedBlobs> BlobFiles::AppendValues(
    std::string_view group, std::span<const std::string_view> values) {
  std::vector<std::string> compressed_values;
  compressed_values.reserve(values.size());  // `contents` points into it.
  std::vector<std::string_view> contents;
  std::vector<BlobLocation> locations;
  for (const std::string_view value : values) {
    const std::string_view compressed = compressed_values.emplace_back(CompressValue(value));
    const std::string_view bytes = contents.emplace_back(compressed.empty() ? value : compressed);
    locations.push_back({.stored_bytes = std::ssize(bytes),
                         .value_bytes = std::ssize(value),
                         .checksum = ComputeChecksum(bytes)});
  }
  return AppendBytes(group, contents, std::move(locations));
}

absl::StatusOr<BlobFiles::AppendedBlobs> BlobFiles::CopyBlobs(
    std::string_view group, std::span<const BlobLocation> locations) {
  std::vector<absl::StatusOr<std::string>> blobs;
  blobs.reserve(locations.size());  // `contents` points into it.
  std::vector<std::string_view> contents;
  for (const BlobLocation& location : locations) {
    const absl::StatusOr<std::string>& bytes = blobs.emplace_back(ReadBytes(location));
    if (!bytes.ok() && !absl::IsDataLoss(bytes.status())) return bytes.status();
    contents.push_back(bytes.ok() ? *bytes : std::string_view());
  }
  ABSL_ASSIGN_OR_RETURN(AppendedBlobs copies,
                        AppendBytes(group, contents, {locations.begin(), locations.end()}));
  for (size_t i = 0; i < blobs.size(); ++i) {
    if (!blobs[i].ok()) copies.locations[i] = {};
  }
  return copies;
}

absl::StatusOr<std::string> BlobFiles::ReadValue(const BlobLocation& location) const {
  ABSL_ASSIGN_OR_RETURN(std::string bytes, ReadBytes(location));
  if (ComputeChecksum(bytes) != location.checksum) {
    return absl::DataLossError(absl::StrFormat("checksum mismatch at byte %d of %s",
                                               location.offset,
                                               GetPath(location.file_id).filename().string()));
  }
  if (location.stored_bytes == location.value_bytes) return bytes;
  std::string value;
  value.resize_and_overwrite(location.value_bytes, [&](char* buffer, size_t /*capacity*/) {
    const size_t result = ZSTD_decompress(buffer, location.value_bytes, bytes.data(), bytes.size());
    return ZSTD_isError(result) != 0 ? 0 : result;
  });
  if (std::ssize(value) != location.value_bytes) return absl::DataLossError("cannot decompress it");
  return value;
}

absl::StatusOr<std::vector<BlobFile>> BlobFiles::SealFiles(const std::string& prefix,
                                                           const std::stop_token& stop) {
  std::vector<BlobFile> files;
  const auto add_file = [&](std::string_view key, const absl::StatusOr<IndexValue>& /*value*/) {
    key.remove_prefix(std::string_view(kFileKeyPrefix).size());
    BlobFile file{.group = std::string(GetBlobGroup(key))};
    if (absl::SimpleHexAtoi(key.substr(key.size() - kIdDigits), &file.id)) files.push_back(file);
    return absl::OkStatus();
  };
  const std::string begin = kFileKeyPrefix + prefix;
  ABSL_RETURN_IF_ERROR(index_.Scan(begin, keys::MakePrefixEnd(begin), add_file));

  std::vector<std::weak_ptr<OpenFile>> references;
  {
    const absl::MutexLock lock(mu_);
    for (const BlobFile& file : files) {
      open_files_by_group_.erase(file.group);
      if (const auto it = referenced_files_.find(file.id); it != referenced_files_.end()) {
        references.push_back(it->second);
      }
    }
  }
  ABSL_RETURN_IF_ERROR(WaitUntil(
      [&] { return std::ranges::all_of(references, &std::weak_ptr<OpenFile>::expired); }, stop));
  return files;
}

absl::Status BlobFiles::DeleteFiles(std::span<const BlobFile> files) {
  if (files.empty()) return absl::OkStatus();
  for (const BlobFile& file : files) {
    std::error_code error;
    std::filesystem::remove(GetPath(file.id), error);
    if (error) return absl::UnavailableError("cannot delete a blob file: " + error.message());
  }
  ABSL_RETURN_IF_ERROR(SyncParentDirectory(GetPath(files.front().id)));
  return index_.Write([&](rocksdb::WriteBatch& batch) -> absl::Status {
    for (const BlobFile& file : files) {
      ABSL_RETURN_IF_ERROR(ToAbslStatus("write", batch.Delete(file.MakeIndexKey())));
    }
    return absl::OkStatus();
  });
}

std::filesystem::path BlobFiles::GetPath(uint64_t file_id) const {
  // RocksDB would delete a file whose name is a number.
  return directory_ / absl::StrFormat("values-%016x.blob", file_id);
}

absl::StatusOr<BlobFiles::Extent> BlobFiles::AllocateExtent(std::string_view group,
                                                            int64_t byte_count) {
  const absl::MutexLock lock(mu_);
  auto it = open_files_by_group_.find(group);
  // A file that was lost must not make the next commit fail, which would affect every run.
  if (std::error_code ignored; it == open_files_by_group_.end() ||
                               it->second->byte_count >= kTargetFileBytes ||
                               !std::filesystem::exists(GetPath(it->second->id), ignored)) {
    const BlobFile file{
        .group = std::string(group),
        .id = absl::Uniform<uint64_t>(absl::BitGen(), 1, std::numeric_limits<uint64_t>::max())};
    ABSL_RETURN_IF_ERROR(index_.Write([&](rocksdb::WriteBatch& batch) {
      return ToAbslStatus("write", batch.Put(file.MakeIndexKey(), ""));
    }));
    ABSL_RETURN_IF_ERROR(PosixFile::Open(GetPath(file.id), O_WRONLY | O_CREAT | O_EXCL).status());
    if (const absl::Status status = SyncParentDirectory(GetPath(file.id)); !status.ok()) {
      return absl::UnavailableError(status.message());
    }
    if (open_files_by_group_.size() >= kMaxOpenFiles) open_files_by_group_.clear();
    it = open_files_by_group_.insert_or_assign(file.group, std::make_shared<OpenFile>(file.id))
             .first;
    std::erase_if(referenced_files_, [](const auto& entry) { return entry.second.expired(); });
    referenced_files_[file.id] = it->second;
  }
  OpenFile& file = *it->second;
  return Extent{it->second, std::exchange(file.byte_count, file.byte_count + byte_count)};
}

absl::StatusOr<BlobFiles::AppendedBlobs> BlobFiles::AppendBytes(
    std::string_view group, std::span<const std::string_view> contents,
    std::vector<BlobLocation> locations) {
  int64_t byte_count = 0;
  for (size_t i = 0; i < contents.size(); ++i) {
    locations[i].offset = std::exchange(byte_count, byte_count + std::ssize(contents[i]));
  }
  ABSL_ASSIGN_OR_RETURN(const Extent extent, AllocateExtent(group, byte_count));
  if (absl::Status status = WriteAndSync(GetPath(extent.file->id), extent.offset, contents);
      !status.ok()) {
    // The file may have reached a size limit, so the next write starts another.
    const absl::MutexLock lock(mu_);
    open_files_by_group_.erase(std::string(group));
    return status;
  }
  for (BlobLocation& location : locations) {
    location.file_id = extent.file->id;
    location.offset += extent.offset;
  }
  return AppendedBlobs{std::move(locations), extent.file};
}

absl::StatusOr<std::string> BlobFiles::ReadBytes(const BlobLocation& location) const {
  if (location.file_id == 0) return MakeKnownDamageError();
  ABSL_ASSIGN_OR_RETURN(const PosixFile file, PosixFile::Open(GetPath(location.file_id), O_RDONLY));
  return file.Read(location.offset, location.stored_bytes);
}

}  // namespace daggerfleet
