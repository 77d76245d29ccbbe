// A temporary file for data that exceeds a memory limit.

#ifndef DAGGERFLEET_SERVER_DATASET_SCRATCH_FILE_H_
#define DAGGERFLEET_SERVER_DATASET_SCRATCH_FILE_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace daggerfleet {

// The file is unlinked at once, so a crash does not leave it behind. The constructor, Write() and
// Read() throw std::system_error if the disk fails. Thread-safe.
class ScratchFile {
 public:
  explicit ScratchFile(const std::filesystem::path& directory);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  void Write(int64_t offset, std::span<const std::byte> data) const;
  void Read(int64_t offset, std::span<std::byte> data) const;
  // Like Read() if the page cache has the data. Otherwise starts to load it, and returns false.
  bool ReadIfCached(int64_t offset, std::span<std::byte> data) const;

 private:
  int fd_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_SCRATCH_FILE_H_
