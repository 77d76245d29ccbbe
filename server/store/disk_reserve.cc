#include "daggerfleet/server/store/disk_reserve.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/store/posix_file.h"

namespace daggerfleet {
namespace {

// Enough to flush a memtable to a table and its mirror.
constexpr uintmax_t kMaxReserveBytes = 32 * kMiB;
// A small file system sets aside at most this part of its capacity.
constexpr uintmax_t kCapacityDivisor = 32;
constexpr int kAllocationStepCount = 8;

int64_t ComputeReserveBytes(const std::filesystem::path& directory) {
  std::error_code ignored_error;
  const uintmax_t capacity = std::filesystem::space(directory, ignored_error).capacity;
  return static_cast<int64_t>(
      std::clamp<uintmax_t>(capacity / kCapacityDivisor, 1, kMaxReserveBytes));
}

void RemoveFile(const std::filesystem::path& path) {
  std::error_code ignored_error;
  std::filesystem::remove(path, ignored_error);
}

absl::Status AllocateFile(const std::filesystem::path& path, int64_t byte_count) {
  ABSL_ASSIGN_OR_RETURN(const PosixFile file, PosixFile::Open(path, O_WRONLY | O_CREAT));
  // In steps, because a failed allocation may keep nothing.
  for (int step = 1; step <= kAllocationStepCount; ++step) {
    ABSL_RETURN_IF_ERROR(
        file.Allocate(std::max<int64_t>(byte_count * step / kAllocationStepCount, 1)));
  }
  return absl::OkStatus();
}

}  // namespace

DiskReserve::DiskReserve(const std::filesystem::path& database_directory)
    : path_(database_directory / "reserve"), byte_count_(ComputeReserveBytes(database_directory)) {
  Release();
}

absl::Status DiskReserve::Acquire() {
  is_released_ = false;
  return AllocateFile(path_, byte_count_);
}

absl::Status DiskReserve::CheckFreeSpace() const {
  // Unlike the file system's statistics, an allocation respects quotas.
  const std::filesystem::path probe_path = path_.string() + "-probe";
  absl::Status status = AllocateFile(probe_path, byte_count_);
  RemoveFile(probe_path);
  return status;
}

void DiskReserve::Release() {
  RemoveFile(path_);
  is_released_ = true;
}

}  // namespace daggerfleet
