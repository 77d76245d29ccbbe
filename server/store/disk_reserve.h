// Disk space that a store sets aside, so that it can still delete data when the disk is full.

#ifndef DAGGERFLEET_SERVER_STORE_DISK_RESERVE_H_
#define DAGGERFLEET_SERVER_STORE_DISK_RESERVE_H_

#include <cstdint>
#include <filesystem>

#include "absl/status/status.h"

namespace daggerfleet {

// The space is held by the preallocated blocks of an empty file. Not thread-safe.
class DiskReserve {
 public:
  // It releases what an earlier process has left, so that the store can be opened on a full disk.
  explicit DiskReserve(const std::filesystem::path& database_directory);

  // Unavailable: there is not enough space, and only a part of the reserve is held.
  absl::Status Acquire();
  // Unavailable: less space is free than the reserve takes.
  absl::Status CheckFreeSpace() const;
  void Release();
  bool is_released() const { return is_released_; }

 private:
  std::filesystem::path path_;
  int64_t byte_count_;
  bool is_released_ = true;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_DISK_RESERVE_H_
