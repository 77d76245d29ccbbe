// Backup and restore of the whole store as one file. store.BackupEntry describes the file format.

#ifndef DAGGERFLEET_SERVER_STORE_BACKUP_H_
#define DAGGERFLEET_SERVER_STORE_BACKUP_H_

#include <filesystem>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/server/store/store.h"

namespace daggerfleet {

// This key exists if the store may lack revocations, as after a restore. TokenStore erases it.
inline constexpr char kUnverifiedTokensKey[] = "unverified_tokens";

// Writes a consistent snapshot of `store` to `sink`, in chunks of at most kChunkBytes. It does not
// block commits. A damaged value is recorded as such. Stops at the first error from `sink`, and
// returns it.
absl::Status WriteBackup(const Store& store, ByteSink sink);

// Creates a store in `data_directory` from `backup_path`. It is atomic: the store appears only once
// it is complete and `verify` has accepted it.
// AlreadyExists: `data_directory` already contains a store.
// InvalidArgument: the file is not a backup.
// FailedPrecondition: a newer release wrote the backup.
// DataLoss: the file is corrupt or truncated.
absl::Status RestoreBackup(const std::filesystem::path& backup_path,
                           const std::filesystem::path& data_directory,
                           absl::FunctionRef<absl::Status(const Store&)> verify);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_BACKUP_H_
