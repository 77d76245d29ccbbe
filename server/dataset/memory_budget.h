// The limit on the memory that holds rows (--memory).

#ifndef DAGGERFLEET_SERVER_DATASET_MEMORY_BUDGET_H_
#define DAGGERFLEET_SERVER_DATASET_MEMORY_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <filesystem>

namespace daggerfleet {

// Shared by all row buffers of a server. Thread-safe once `max_bytes` and `scratch_directory` are
// set.
struct MemoryBudget {
  int64_t max_bytes = INT64_MAX;
  // Rows that exceed the budget are written to unlinked files in this directory.
  std::filesystem::path scratch_directory;
  std::atomic<int64_t> used_bytes = 0;
  std::atomic<int64_t> spilled_bytes = 0;

  // Adds `bytes` to `used_bytes` and returns true, unless the sum would exceed `max_bytes`.
  bool TryReserve(int64_t bytes) {
    if (used_bytes.fetch_add(bytes) + bytes <= max_bytes) return true;
    used_bytes -= bytes;
    return false;
  }
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_MEMORY_BUDGET_H_
