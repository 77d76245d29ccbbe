// Reads and atomically replaces whole files.

#ifndef DAGGERFLEET_CORE_UTIL_FILES_H_
#define DAGGERFLEET_CORE_UTIL_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace daggerfleet {

enum class FileAccess : uint8_t { kDefault, kOwnerOnly };
// Receives the next chunk of a file.
using ByteSink = absl::FunctionRef<absl::Status(std::string_view)>;

// InvalidArgument: the file is larger than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t max_bytes);

// Replaces `path` atomically. An existing file is unchanged until the new contents are synced.
absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view contents,
                         FileAccess access = FileAccess::kDefault);
// As above, with the chunks that `write` passes to its sink. If `write` fails, `path` is unchanged.
absl::Status ReplaceFile(const std::filesystem::path& path,
                         absl::FunctionRef<absl::Status(ByteSink)> write, FileAccess access);

// Creates the directory with mode 0700 unless it exists. Missing parents get the default mode.
absl::Status CreatePrivateDirectory(const std::filesystem::path& path);
// Makes the directory entry of `path` durable.
absl::Status SyncParentDirectory(const std::filesystem::path& path);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_UTIL_FILES_H_
