// A file descriptor with positional reads and writes.

#ifndef DAGGERFLEET_SERVER_STORE_POSIX_FILE_H_
#define DAGGERFLEET_SERVER_STORE_POSIX_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace daggerfleet {

// Errors name the file. DataLoss: stored bytes are missing, or the device cannot read them.
// Unavailable: any other failure.
class PosixFile {
 public:
  // `flags` are those of open(2). A new file is accessible only to its owner.
  static absl::StatusOr<PosixFile> Open(const std::filesystem::path& path, int flags);
  PosixFile(PosixFile&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  ~PosixFile();

  absl::StatusOr<std::string> Read(int64_t offset, int64_t byte_count) const;
  absl::Status Write(int64_t offset, std::string_view bytes) const;
  absl::Status Truncate(int64_t byte_count) const;
  // Allocates disk blocks for the first `byte_count` bytes, without changing the file's size. It
  // does nothing on a file system that cannot preallocate.
  absl::Status Allocate(int64_t byte_count) const;
  absl::Status Sync() const;

 private:
  PosixFile(int descriptor, std::filesystem::path path)
      : descriptor_(descriptor), path_(std::move(path)) {}

  int descriptor_;
  std::filesystem::path path_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_POSIX_FILE_H_
