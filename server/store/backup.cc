#include "daggerfleet/server/store/backup.h"

#include <cerrno>
#include <fstream>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/core/util/uuid.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/store/records.pb.h"
#include "google/protobuf/io/zero_copy_stream_impl.h"
#include "google/protobuf/util/delimited_message_util.h"

namespace daggerfleet {
namespace {

constexpr std::string_view kMagic = "daggerfleet backup\n";

uint32_t ExtendCrc(uint32_t previous_crc, const store::BackupEntry& entry) {
  absl::crc32c_t crc = absl::ExtendCrc32c(absl::crc32c_t{previous_crc}, entry.key());
  crc = absl::ExtendCrc32c(crc, entry.value());
  if (entry.kind() != store::BackupEntry::PLAIN) {
    crc = absl::ExtendCrc32c(crc, std::string(1, static_cast<char>(entry.kind())));
  }
  return static_cast<uint32_t>(crc);
}

absl::Status RestoreEntry(store::BackupEntry& entry, BulkWriter& writer) {
  switch (entry.kind()) {
    case store::BackupEntry::BLOB:
      return writer.PutBlob(entry.key(), std::move(*entry.mutable_value()));
    case store::BackupEntry::DAMAGED:
      return writer.PutDamaged(entry.key());
    default:
      return writer.Put(entry.key(), std::move(*entry.mutable_value()));
  }
}

// Copies the entries of `file`, which must be positioned after kMagic, into `store`.
absl::Status RestoreEntries(std::istream& file, const std::string& file_name, Store& store) {
  google::protobuf::io::IstreamInputStream input(&file, kMiB);
  BulkWriter writer(store);
  ABSL_RETURN_IF_ERROR(writer.Put(kUnverifiedTokensKey, ""));
  uint32_t crc = 0;
  while (true) {
    const int64_t offset = std::ssize(kMagic) + input.ByteCount();
    store::BackupEntry entry;
    if (!google::protobuf::util::ParseDelimitedFromZeroCopyStream(&entry, &input, nullptr) ||
        entry.crc() != ExtendCrc(crc, entry)) {
      return absl::DataLossError(
          absl::StrFormat("%s is corrupt or truncated after byte %d", file_name, offset));
    }
    crc = entry.crc();
    if (entry.key().empty()) return writer.Flush();  // The terminator.
    if (entry.key() == keys::kFormat) {
      ABSL_RETURN_IF_ERROR(ValidateStoreFormat(file_name, entry.value()));
    }
    ABSL_RETURN_IF_ERROR(RestoreEntry(entry, writer));
  }
}

}  // namespace

absl::Status WriteBackup(const Store& store, ByteSink sink) {
  std::string buffer(kMagic);
  store::BackupEntry entry;  // Carries the running CRC from one entry to the next.
  const auto write_entry = [&](const Store::Entry& stored) -> absl::Status {
    entry.set_key(stored.key);
    entry.set_value(stored.value.value_or(""));
    entry.set_kind(stored.is_blob ? store::BackupEntry::BLOB : store::BackupEntry::PLAIN);
    if (!stored.value.ok()) entry.set_kind(store::BackupEntry::DAMAGED);
    entry.set_crc(ExtendCrc(entry.crc(), entry));
    {
      google::protobuf::io::StringOutputStream output(&buffer);
      google::protobuf::util::SerializeDelimitedToZeroCopyStream(entry, &output);
    }
    // Only the terminator flushes a partial chunk.
    const int64_t min_chunk_bytes = stored.key.empty() ? 1 : kChunkBytes;
    std::string_view unsent = buffer;
    while (std::ssize(unsent) >= min_chunk_bytes) {
      const std::string_view chunk = unsent.substr(0, kChunkBytes);
      ABSL_RETURN_IF_ERROR(sink(chunk));
      unsent.remove_prefix(chunk.size());
    }
    buffer.erase(0, buffer.size() - unsent.size());
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(store.CreateSnapshot()->ScanAll(write_entry));
  return write_entry({.key = "", .value = ""});
}

absl::Status RestoreBackup(const std::filesystem::path& backup_path,
                           const std::filesystem::path& data_directory,
                           absl::FunctionRef<absl::Status(const Store&)> verify) {
  const std::filesystem::path database_directory = data_directory / kDatabaseDirectory;
  std::error_code error;
  if (std::filesystem::exists(database_directory, error)) {
    return absl::AlreadyExistsError(absl::StrFormat(
        "%s already contains a store; restore into a new directory", data_directory.string()));
  }
  std::ifstream file(backup_path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, "cannot read " + backup_path.string());
  std::string magic(kMagic.size(), '\0');
  if (!file.read(magic.data(), std::ssize(magic)) || magic != kMagic) {
    return InvalidArgument("%s is not a file from `daggerfleet backup`", backup_path.string());
  }
  const std::filesystem::path staging_directory = data_directory / ("restoring-" + GenerateUuid());
  const absl::Cleanup remove_staging_directory = [&] {
    std::filesystem::remove_all(staging_directory, error);
  };
  {
    ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Store> store, Store::Open(staging_directory));
    ABSL_RETURN_IF_ERROR(RestoreEntries(file, backup_path.string(), *store));
  }
  {
    // Opening it again migrates the entries of an older format.
    ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Store> store, Store::Open(staging_directory));
    ABSL_RETURN_IF_ERROR(store->WaitForReclamation());
    ABSL_RETURN_IF_ERROR(verify(*store));
  }
  std::filesystem::rename(staging_directory / kDatabaseDirectory, database_directory, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot write " + data_directory.string());
  return SyncParentDirectory(database_directory);
}

}  // namespace daggerfleet
