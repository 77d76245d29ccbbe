#include "daggerfleet/server/store/posix_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/str_format.h"

namespace daggerfleet {
namespace {

absl::Status MakeFileError(std::string_view verb, const std::filesystem::path& path) {
  const int error = errno;
  // File systems with checksums report corruption as EIO, EBADMSG or EUCLEAN.
  const bool is_data_loss =
      verb == "read" && (error == ENOENT || error == EIO || error == EBADMSG || error == EUCLEAN);
  return {is_data_loss ? absl::StatusCode::kDataLoss : absl::StatusCode::kUnavailable,
          absl::StrFormat("the server cannot %s its store: %s: %s", verb, path.string(),
                          std::generic_category().message(error))};
}

absl::Status GetWriteStatus(int result, const std::filesystem::path& path) {
  return result == 0 ? absl::OkStatus() : MakeFileError("write", path);
}

}  // namespace

absl::StatusOr<PosixFile> PosixFile::Open(const std::filesystem::path& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0600);
  if (descriptor < 0) return MakeFileError(flags == O_RDONLY ? "read" : "write", path);
  return PosixFile(descriptor, path);
}

PosixFile::~PosixFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<std::string> PosixFile::Read(int64_t offset, int64_t byte_count) const {
  absl::Status status;
  std::string bytes;
  bytes.resize_and_overwrite(byte_count, [&](char* buffer, size_t /*capacity*/) {
    int64_t read_count = 0;
    while (read_count < byte_count && status.ok()) {
      const ssize_t result =
          pread(descriptor_, buffer + read_count, byte_count - read_count, offset + read_count);
      if (result > 0) {
        read_count += result;
      } else if (result == 0) {
        status = absl::DataLossError(
            absl::StrFormat("%s ends before byte %d", path_.string(), offset + byte_count));
      } else if (errno != EINTR) {
        status = MakeFileError("read", path_);
      }
    }
    return read_count;
  });
  if (!status.ok()) return status;
  return bytes;
}

absl::Status PosixFile::Write(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t result = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (result < 0 && errno == EINTR) continue;
    if (result < 0) return MakeFileError("write", path_);
    bytes.remove_prefix(result);
    offset += result;
  }
  return absl::OkStatus();
}

absl::Status PosixFile::Truncate(int64_t byte_count) const {
  return GetWriteStatus(ftruncate(descriptor_, byte_count), path_);
}

absl::Status PosixFile::Allocate(int64_t byte_count) const {
  const int result = fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, 0, byte_count);
  return result != 0 && errno == EOPNOTSUPP ? absl::OkStatus() : GetWriteStatus(result, path_);
}

absl::Status PosixFile::Sync() const { return GetWriteStatus(fdatasync(descriptor_), path_); }

}  // namespace daggerfleet
