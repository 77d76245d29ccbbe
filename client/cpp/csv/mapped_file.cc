#include "daggerfleet/client/cpp/csv/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet::csv {
namespace {

constexpr int64_t kMaxPipeBytes = 2048 * kMiB;

}  // namespace

absl::StatusOr<std::unique_ptr<MappedFile>> MappedFile::Open(const std::filesystem::path& path) {
  std::unique_ptr<MappedFile> file(new MappedFile);
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error || size == 0) {
    ABSL_ASSIGN_OR_RETURN(file->buffer_, ReadFile(path, kMaxPipeBytes));
    file->text_ = file->buffer_;
    return file;
  }
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "cannot open the file");
  const absl::Cleanup close_descriptor = [&] { close(descriptor); };
  void* const mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (mapping == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map the file");
  file->mapping_ = mapping;
  file->text_ = {static_cast<const char*>(mapping), size};
  return file;
}

MappedFile::~MappedFile() {
  if (mapping_ != nullptr) munmap(mapping_, text_.size());
}

void MappedFile::ReleasePages() const {
  if (mapping_ != nullptr) madvise(mapping_, text_.size(), MADV_DONTNEED);
}

}  // namespace daggerfleet::csv
