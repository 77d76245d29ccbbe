// Keeps a second copy of each of RocksDB's files. A block of the index holds the records of several
// runs, and a compaction that cannot read it stops all writes, so its damage must be correctable.

#ifndef DAGGERFLEET_SERVER_STORE_MIRRORED_FILE_SYSTEM_H_
#define DAGGERFLEET_SERVER_STORE_MIRRORED_FILE_SYSTEM_H_

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/store/log_files.h"
#include "rocksdb/file_system.h"

namespace daggerfleet {

// The subdirectory of the database's directory that holds the copies.
inline constexpr char kMirrorDirectory[] = "mirror";

std::filesystem::path GetMirrorPath(const std::filesystem::path& path);

// Descriptions of what CorrectFromMirrors() did.
struct FileCorrections {
  std::vector<std::string> corrected;  // Nothing that was committed is lost.
  std::vector<std::string> lost;
};

// Corrects the damage that would prevent RocksDB from opening `database_directory`, which must not
// be open. With DamagePolicy::kFail, it leaves the files that have no mirror unchanged.
absl::StatusOr<FileCorrections> CorrectFromMirrors(const std::filesystem::path& database_directory,
                                                   DamagePolicy policy);

// Writes each file twice. When a block of a table fails its checksum, RocksDB repeats the read, and
// gets it from the mirror. A failure to write a mirror is ignored, and the mirrors of logs are not
// synced, so that they add no latency to a commit. Thread-safe.
class MirroredFileSystem : public rocksdb::FileSystemWrapper {
 public:
  using FileSystemWrapper::FileSystemWrapper;

  // Records that one copy of the table at `path` is damaged.
  void AddDamagedTable(const std::filesystem::path& path) ABSL_LOCKS_EXCLUDED(mu_);
  // Returns the file names of all tables that have been found damaged.
  std::set<std::string> GetDamagedTables() const ABSL_LOCKS_EXCLUDED(mu_);

  const char* Name() const override { return "MirroredFileSystem"; }
  void SupportedOps(int64_t& supported_ops) override;
  rocksdb::IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                                    std::unique_ptr<rocksdb::FSWritableFile>* file,
                                    rocksdb::IODebugContext* debug) override;
  rocksdb::IOStatus NewRandomAccessFile(const std::string& path,
                                        const rocksdb::FileOptions& options,
                                        std::unique_ptr<rocksdb::FSRandomAccessFile>* file,
                                        rocksdb::IODebugContext* debug) override;
  rocksdb::IOStatus RenameFile(const std::string& source, const std::string& destination,
                               const rocksdb::IOOptions& options,
                               rocksdb::IODebugContext* debug) override;
  rocksdb::IOStatus DeleteFile(const std::string& path, const rocksdb::IOOptions& options,
                               rocksdb::IODebugContext* debug) override;

 private:
  mutable absl::Mutex mu_;
  std::set<std::string> damaged_tables_ ABSL_GUARDED_BY(mu_);
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_MIRRORED_FILE_SYSTEM_H_
