// The offline repair behind `daggerfleet repair`.

#ifndef DAGGERFLEET_SERVER_STORE_REPAIR_H_
#define DAGGERFLEET_SERVER_STORE_REPAIR_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

struct RepairReport {
  // The check of the repaired store. `corrected` includes the files that the repair corrected.
  v1::CheckResponse contents;
  // One description for each loss that this repair has found.
  std::vector<std::string> lost;
  // The data directory that now holds the unchanged original. Empty if nothing needed repair.
  std::filesystem::path original_directory;
};

// Builds a consistent store from everything readable in `data_directory`, and then swaps it for the
// original atomically. The two share their blob files, so it needs space only for the index.
// After an error or a crash, the original is still in place.
// FailedPrecondition: a server is using the store, or a newer release wrote it.
absl::StatusOr<RepairReport> RepairStore(const std::filesystem::path& data_directory);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_REPAIR_H_
