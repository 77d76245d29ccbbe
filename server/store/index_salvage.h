// Recovers what is readable from an index that its mirrors cannot correct.

#ifndef DAGGERFLEET_SERVER_STORE_INDEX_SALVAGE_H_
#define DAGGERFLEET_SERVER_STORE_INDEX_SALVAGE_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "daggerfleet/server/store/mirrored_file_system.h"

namespace daggerfleet {

// Creates a database in `output_directory` with every readable key of the one in `input_directory`,
// and with hard links to its blob files. It does not modify `input_directory`, and may leave files
// in `scratch_directory`. It creates both directories, which must be on the input's file system.
absl::StatusOr<FileCorrections> SalvageIndex(const std::filesystem::path& input_directory,
                                             const std::filesystem::path& scratch_directory,
                                             const std::filesystem::path& output_directory);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_INDEX_SALVAGE_H_
