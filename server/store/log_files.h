// Corrects RocksDB's log files, which are the write-ahead logs and the manifest, before it reads
// them.

#ifndef DAGGERFLEET_SERVER_STORE_LOG_FILES_H_
#define DAGGERFLEET_SERVER_STORE_LOG_FILES_H_

#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"

namespace daggerfleet {

// What to do about a record that is damaged in both copies, and is not the last one.
enum class DamagePolicy : uint8_t { kFail, kSkip };

struct LogCorrections {
  int64_t restored_record_count = 0;  // Copied from the mirror.
  int64_t skipped_bytes = 0;          // Committed, and now lost.
  int64_t torn_bytes = 0;             // The incomplete last write, which was removed.
};

// Modifies the file `path` so that it has only valid records, and all those of `mirror_path`, which
// may be shorter or missing. RocksDB must open a file with skipped bytes in the recovery mode
// kSkipAnyCorruptedRecords. DataLoss: `policy` is kFail and applies, and the file is unchanged.
absl::StatusOr<LogCorrections> CorrectLogFile(const std::filesystem::path& path,
                                              const std::filesystem::path& mirror_path,
                                              DamagePolicy policy);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_LOG_FILES_H_
