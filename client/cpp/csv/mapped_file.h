// Gives access to a file of any size as one string, in bounded memory.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_MAPPED_FILE_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_MAPPED_FILE_H_

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace daggerfleet::csv {

// The file must not be truncated while it is open. Thread-compatible.
class MappedFile {
 public:
  // A pipe cannot be mapped, so it is read into memory.
  // InvalidArgument: a pipe has more than 2 GiB.
  static absl::StatusOr<std::unique_ptr<MappedFile>> Open(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view text() const { return text_; }

  // Releases the memory of the text that has been accessed. Views into the text stay valid.
  void ReleasePages() const;

 private:
  MappedFile() = default;

  void* mapping_ = nullptr;
  std::string buffer_;
  std::string_view text_;  // Points into `mapping_` or `buffer_`.
};

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_MAPPED_FILE_H_
