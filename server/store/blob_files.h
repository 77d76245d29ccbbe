// The append-only files that hold a store's large values.
//
// A file belongs to one group of keys, and is a plain concatenation of values: their sizes and
// checksums are in the index. The index also lists each file, from before it is created.

#ifndef DAGGERFLEET_SERVER_STORE_BLOB_FILES_H_
#define DAGGERFLEET_SERVER_STORE_BLOB_FILES_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/store/index.h"

namespace daggerfleet {

// Returns the first two components of `key`, such as "data/ID/". Returns an empty string if it has
// fewer, and then its value is never a blob.
std::string_view GetBlobGroup(std::string_view key);

// Returns the error for reading a BlobLocation without a file.
absl::Status MakeKnownDamageError();

struct BlobFile {
  std::string group;
  uint64_t id = 0;

  // Returns the key under which the index lists the file.
  std::string MakeIndexKey() const;
};

// Thread-safe. It keeps no file open between calls.
class BlobFiles {
 public:
  struct AppendedBlobs {
    std::vector<BlobLocation> locations;
    // SealFiles() waits until this is released, so keep it until the index has the locations.
    std::shared_ptr<const void> file_reference;
  };

  // `index` must outlive this object.
  BlobFiles(Index& index, std::filesystem::path database_directory)
      : index_(index), directory_(std::move(database_directory)) {}

  // Compresses `values`, appends them to a file of `group`, and syncs it.
  absl::StatusOr<AppendedBlobs> AppendValues(std::string_view group,
                                             std::span<const std::string_view> values);
  // Like AppendValues(), for the unverified bytes at `locations`. Bytes that cannot be read get a
  // location without a file.
  absl::StatusOr<AppendedBlobs> CopyBlobs(std::string_view group,
                                          std::span<const BlobLocation> locations);

  // DataLoss: the blob is damaged, or its file has been deleted.
  absl::StatusOr<std::string> ReadValue(const BlobLocation& location) const;

  // Returns the files of the groups that start with `prefix`, once nothing can be added to them.
  absl::StatusOr<std::vector<BlobFile>> SealFiles(const std::string& prefix,
                                                  const std::stop_token& stop)
      ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status DeleteFiles(std::span<const BlobFile> files);

  std::filesystem::path GetPath(uint64_t file_id) const;

 private:
  struct OpenFile {
    uint64_t id = 0;
    int64_t byte_count = 0;
  };
  struct Extent {
    std::shared_ptr<const OpenFile> file;
    int64_t offset = 0;
  };

  absl::StatusOr<Extent> AllocateExtent(std::string_view group, int64_t byte_count)
      ABSL_LOCKS_EXCLUDED(mu_);
  // Writes `contents`, and fills in the file and the offset of each of `locations`.
  absl::StatusOr<AppendedBlobs> AppendBytes(std::string_view group,
                                            std::span<const std::string_view> contents,
                                            std::vector<BlobLocation> locations)
      ABSL_LOCKS_EXCLUDED(mu_);
  absl::StatusOr<std::string> ReadBytes(const BlobLocation& location) const;

  Index& index_;
  const std::filesystem::path directory_;
  absl::Mutex mu_;
  std::map<std::string, std::shared_ptr<OpenFile>, std::less<>> open_files_by_group_
      ABSL_GUARDED_BY(mu_);
  // The files that are open, or that an AppendedBlobs may still refer to.
  std::map<uint64_t, std::weak_ptr<OpenFile>> referenced_files_ ABSL_GUARDED_BY(mu_);
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_BLOB_FILES_H_
