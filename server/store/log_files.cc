#include "daggerfleet/server/store/log_files.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <map>
#include <string>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/server/store/posix_file.h"

namespace daggerfleet {
namespace {

// The format is described in RocksDB's wiki, under "Write Ahead Log File Format". A file consists
// of blocks, which records do not cross. A write that does not fit is split into several records.
constexpr int64_t kBlockBytes = 32 << 10;
constexpr uint32_t kChecksumMaskDelta = 0xa282ead8;
constexpr uint8_t kWholeWriteType = 1;
constexpr uint8_t kFirstFragmentType = 2;
// RocksDB skips a record of an unknown type, together with the write that it interrupts.
constexpr uint8_t kUnknownType = 100;

struct [[gnu::packed]] RecordHeader {
  uint32_t checksum;  // Of the type and the payload.
  uint16_t payload_bytes;
  uint8_t type;
};
constexpr int64_t kHeaderBytes = sizeof(RecordHeader);
constexpr int64_t kTypeOffset = kHeaderBytes - 1;

int64_t GetBlockEnd(int64_t offset) { return ((offset / kBlockBytes) + 1) * kBlockBytes; }

uint32_t ComputeChecksum(std::string_view record) {
  const auto crc = static_cast<uint32_t>(absl::ComputeCrc32c(record.substr(kTypeOffset)));
  return std::rotr(crc, 15) + kChecksumMaskDelta;
}

// Returns the valid record, with its header, that starts at `offset`, or an empty string.
std::string_view GetRecord(std::string_view log, int64_t offset) {
  const int64_t max_bytes = std::min<int64_t>(GetBlockEnd(offset), std::ssize(log)) - offset;
  if (max_bytes < kHeaderBytes) return {};
  RecordHeader header{};
  std::memcpy(&header, &log[offset], kHeaderBytes);
  if (header.type == 0 || kHeaderBytes + header.payload_bytes > max_bytes) return {};
  const std::string_view record = log.substr(offset, kHeaderBytes + header.payload_bytes);
  return ComputeChecksum(record) == header.checksum ? record : std::string_view();
}

std::string MakeFillerRecord(int64_t record_bytes) {
  std::string record(record_bytes, '\0');
  record[kTypeOffset] = static_cast<char>(kUnknownType);
  const RecordHeader header{.checksum = ComputeChecksum(record),
                            .payload_bytes = static_cast<uint16_t>(record_bytes - kHeaderBytes),
                            .type = kUnknownType};
  std::memcpy(record.data(), &header, kHeaderBytes);
  return record;
}

bool StartsWrite(std::string_view record) {
  return !record.empty() &&
         (record[kTypeOffset] == kWholeWriteType || record[kTypeOffset] == kFirstFragmentType);
}

// Returns the offset of the first write that starts after the record at `offset`, or -1.
int64_t FindNextWrite(std::string_view log, std::string_view mirror, int64_t offset) {
  for (offset += kHeaderBytes; offset < std::max(std::ssize(log), std::ssize(mirror)); ++offset) {
    if (StartsWrite(GetRecord(log, offset)) || StartsWrite(GetRecord(mirror, offset))) {
      return offset;
    }
  }
  return -1;
}

}  // namespace

absl::StatusOr<LogCorrections> CorrectLogFile(const std::filesystem::path& path,
                                              const std::filesystem::path& mirror_path,
                                              DamagePolicy policy) {
  constexpr int64_t kUnlimitedBytes = std::numeric_limits<int64_t>::max();
  ABSL_ASSIGN_OR_RETURN(const std::string log, ReadFile(path, kUnlimitedBytes));
  const std::string mirror = ReadFile(mirror_path, kUnlimitedBytes).value_or("");

  LogCorrections corrections;
  std::map<int64_t, std::string> records_by_offset;  // The records to overwrite.
  int64_t next_write_offset = 0;
  int64_t offset = 0;
  while (true) {
    // The end of a block is padding if no header fits.
    if (GetBlockEnd(offset) - offset < kHeaderBytes) offset = GetBlockEnd(offset);
    if (const std::string_view record = GetRecord(log, offset); !record.empty()) {
      offset += std::ssize(record);
      continue;
    }
    std::string replacement(GetRecord(mirror, offset));
    if (replacement.empty()) {
      if (next_write_offset <= offset) next_write_offset = FindNextWrite(log, mirror, offset);
      if (next_write_offset < 0) break;
      if (policy == DamagePolicy::kFail) {
        return absl::DataLossError(
            absl::StrFormat("%s has a damaged record at byte %d", path.string(), offset));
      }
      const int64_t gap_bytes = std::min(next_write_offset, GetBlockEnd(offset)) - offset;
      replacement = MakeFillerRecord(std::max(gap_bytes, kHeaderBytes));
      corrections.skipped_bytes += std::ssize(replacement);
    } else {
      ++corrections.restored_record_count;
    }
    records_by_offset[offset] = replacement;
    offset += std::ssize(replacement);
  }
  corrections.torn_bytes = std::max<int64_t>(std::ssize(log) - offset, 0);
  if (records_by_offset.empty() && corrections.torn_bytes == 0) return corrections;

  ABSL_ASSIGN_OR_RETURN(const PosixFile file, PosixFile::Open(path, O_WRONLY));
  for (const auto& [record_offset, record] : records_by_offset) {
    ABSL_RETURN_IF_ERROR(file.Write(record_offset, record));
  }
  if (corrections.torn_bytes > 0) ABSL_RETURN_IF_ERROR(file.Truncate(offset));
  ABSL_RETURN_IF_ERROR(file.Sync());
  return corrections;
}

}  // namespace daggerfleet
