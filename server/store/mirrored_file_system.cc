#include "daggerfleet/server/store/mirrored_file_system.h"

#include <limits>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/log.h"
#include "rocksdb/convenience.h"

namespace daggerfleet {
namespace {

namespace fs = std::filesystem;
using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

// The file that names the manifest.
constexpr char kCurrentFile[] = "CURRENT";

bool IsTable(const fs::path& path) { return path.extension() == ".sst"; }

bool IsLog(const fs::path& path) {
  return path.extension() == ".log" || path.filename().string().starts_with("MANIFEST-");
}

class MirroredWritableFile : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  MirroredWritableFile(std::unique_ptr<FSWritableFile> file, std::unique_ptr<FSWritableFile> mirror,
                       bool syncs_mirror)
      : FSWritableFileOwnerWrapper(std::move(file)),
        mirror_(std::move(mirror)),
        syncs_mirror_(syncs_mirror) {}

  using FSWritableFileOwnerWrapper::Append;
  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                  IODebugContext* debug) override {
    IOStatus status = target()->Append(data, options, debug);
    if (mirror_ != nullptr && !(status.ok() && mirror_->Append(data, options, debug).ok())) {
      mirror_.reset();
    }
    return status;
  }

  IOStatus Close(const IOOptions& options, IODebugContext* debug) override {
    if (mirror_ != nullptr && syncs_mirror_) mirror_->Sync(options, debug).PermitUncheckedError();
    mirror_.reset();
    return target()->Close(options, debug);
  }

 private:
  std::unique_ptr<FSWritableFile> mirror_;  // Null after an error.
  bool syncs_mirror_;
};

class MirroredTable : public rocksdb::FSRandomAccessFileOwnerWrapper {
 public:
  MirroredTable(std::unique_ptr<FSRandomAccessFile> file, fs::path path,
                MirroredFileSystem& file_system)
      : FSRandomAccessFileOwnerWrapper(std::move(file)),
        path_(std::move(path)),
        file_system_(file_system) {}

  IOStatus Read(uint64_t offset, size_t byte_count, const IOOptions& options,
                rocksdb::Slice* result, char* buffer, IODebugContext* debug) const override {
    if (!options.verify_and_reconstruct_read &&
        target()->Read(offset, byte_count, options, result, buffer, debug).ok()) {
      return IOStatus::OK();
    }
    file_system_.AddDamagedTable(path_);
    std::unique_ptr<FSRandomAccessFile> mirror;
    if (file_system_.target()->NewRandomAccessFile(GetMirrorPath(path_), {}, &mirror, debug).ok()) {
      return mirror->Read(offset, byte_count, options, result, buffer, debug);
    }
    return target()->Read(offset, byte_count, options, result, buffer, debug);
  }

 private:
  fs::path path_;
  MirroredFileSystem& file_system_;
};

// It replaces the directory entry, and so does not change other hard links to `path`.
absl::Status CopyFromMirror(const fs::path& path, FileCorrections& corrections) {
  ABSL_ASSIGN_OR_RETURN(const std::string contents,
                        ReadFile(GetMirrorPath(path), std::numeric_limits<int64_t>::max()));
  corrections.corrected.push_back(path.filename().string() + " was restored from its mirror");
  return ReplaceFile(path, contents);
}

// Whether `current_path` names a manifest that is in `database_directory`.
bool NamesManifest(const fs::path& current_path, const fs::path& database_directory) {
  std::string name = ReadFile(current_path, /*max_bytes=*/100).value_or("");
  if (!name.ends_with('\n') || name.contains('\0')) return false;
  name.pop_back();
  return IsLog(name) && fs::exists(database_directory / name);
}

// Restores the files that are missing, and the tables that have the wrong size.
absl::Status RestoreWholeFiles(const fs::path& database_directory, FileCorrections& corrections) {
  for (const fs::directory_entry& mirror :
       fs::directory_iterator(database_directory / kMirrorDirectory)) {
    const fs::path path = database_directory / mirror.path().filename();
    const bool is_missing = !fs::exists(path);
    if (IsTable(path) && (is_missing || fs::file_size(path) != mirror.file_size())) {
      if (rocksdb::VerifySstFileChecksum({}, {}, mirror.path()).ok()) {
        ABSL_RETURN_IF_ERROR(CopyFromMirror(path, corrections));
      } else if (is_missing) {
        fs::remove(mirror);
      }
    } else if (IsLog(path) && is_missing) {
      ABSL_RETURN_IF_ERROR(CopyFromMirror(path, corrections));
    }
  }
  const fs::path current_path = database_directory / kCurrentFile;
  if (NamesManifest(current_path, database_directory) ||
      !NamesManifest(GetMirrorPath(current_path), database_directory)) {
    return absl::OkStatus();
  }
  return CopyFromMirror(current_path, corrections);
}

absl::Status CorrectLogFiles(const fs::path& database_directory, DamagePolicy policy,
                             FileCorrections& corrections) {
  for (const fs::path& path : fs::directory_iterator(database_directory)) {
    if (!IsLog(path)) continue;
    // Without a mirror, a damaged last commit cannot be told from one that was never acked.
    const bool has_mirror = fs::exists(GetMirrorPath(path));
    if (!has_mirror && policy == DamagePolicy::kFail) continue;
    ABSL_ASSIGN_OR_RETURN(const LogCorrections log,
                          CorrectLogFile(path, GetMirrorPath(path), policy));
    const std::string name = path.filename();
    if (log.restored_record_count > 0) {
      corrections.corrected.push_back(absl::StrFormat(
          "%d records of %s were restored from its mirror", log.restored_record_count, name));
    }
    if (log.torn_bytes > 0) {
      (has_mirror ? corrections.corrected : corrections.lost)
          .push_back(absl::StrFormat("a torn last write of %d bytes was removed from %s",
                                     log.torn_bytes, name));
    }
    if (log.skipped_bytes > 0) {
      corrections.lost.push_back(
          absl::StrFormat("%d bytes of commits in %s are unreadable", log.skipped_bytes, name));
    }
  }
  return absl::OkStatus();
}

}  // namespace

fs::path GetMirrorPath(const fs::path& path) {
  return path.parent_path() / kMirrorDirectory / path.filename();
}

absl::StatusOr<FileCorrections> CorrectFromMirrors(const fs::path& database_directory,
                                                   DamagePolicy policy) {
  ABSL_RETURN_IF_ERROR(CreatePrivateDirectory(database_directory / kMirrorDirectory));
  FileCorrections corrections;
  ABSL_RETURN_IF_ERROR(CatchExceptions(absl::StatusCode::kUnavailable, "I/O error", [&] {
    const absl::Status status = RestoreWholeFiles(database_directory, corrections);
    return status.ok() ? CorrectLogFiles(database_directory, policy, corrections) : status;
  }));
  return corrections;
}

void MirroredFileSystem::AddDamagedTable(const fs::path& path) {
  const absl::MutexLock lock(mu_);
  if (damaged_tables_.insert(path.filename()).second) {
    LogEvent(kError, "index_file_damaged", {{"file", path.string()}});
  }
}

std::set<std::string> MirroredFileSystem::GetDamagedTables() const {
  const absl::MutexLock lock(mu_);
  return damaged_tables_;
}

void MirroredFileSystem::SupportedOps(int64_t& supported_ops) {
  supported_ops = (1 << rocksdb::kFSPrefetch) | (1 << rocksdb::kVerifyAndReconstructRead);
}

IOStatus MirroredFileSystem::NewWritableFile(const std::string& path,
                                             const rocksdb::FileOptions& options,
                                             std::unique_ptr<rocksdb::FSWritableFile>* file,
                                             IODebugContext* debug) {
  IOStatus status = target()->NewWritableFile(path, options, file, debug);
  std::unique_ptr<rocksdb::FSWritableFile> mirror;
  if (status.ok() && (IsTable(path) || IsLog(path)) &&
      target()->NewWritableFile(GetMirrorPath(path), options, &mirror, debug).ok()) {
    *file = std::make_unique<MirroredWritableFile>(std::move(*file), std::move(mirror),
                                                   /*syncs_mirror=*/IsTable(path));
  }
  return status;
}

IOStatus MirroredFileSystem::NewRandomAccessFile(const std::string& path,
                                                 const rocksdb::FileOptions& options,
                                                 std::unique_ptr<rocksdb::FSRandomAccessFile>* file,
                                                 IODebugContext* debug) {
  IOStatus status = target()->NewRandomAccessFile(path, options, file, debug);
  if (status.ok() && IsTable(path)) {
    *file = std::make_unique<MirroredTable>(std::move(*file), path, *this);
  }
  return status;
}

IOStatus MirroredFileSystem::RenameFile(const std::string& source, const std::string& destination,
                                        const IOOptions& options, IODebugContext* debug) {
  IOStatus status = target()->RenameFile(source, destination, options, debug);
  if (status.ok() && fs::path(destination).filename() == kCurrentFile) {
    std::error_code ignored_error;
    fs::copy_file(destination, GetMirrorPath(destination), fs::copy_options::overwrite_existing,
                  ignored_error);
  }
  return status;
}

IOStatus MirroredFileSystem::DeleteFile(const std::string& path, const IOOptions& options,
                                        IODebugContext* debug) {
  // The mirror goes first, since a mirror without its file is restored.
  target()->DeleteFile(GetMirrorPath(path), options, debug).PermitUncheckedError();
  return target()->DeleteFile(path, options, debug);
}

}  // namespace daggerfleet
