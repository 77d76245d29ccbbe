#include "daggerfleet/server/dataset/scratch_file.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

namespace daggerfleet {
namespace {

// `operation` is a verb, such as "read".
[[noreturn]] void ThrowError(const char* operation) {
  const int error = errno;
  throw std::system_error(
      error, std::generic_category(),
      std::string("cannot ") + operation + " the scratch file for data that exceeds --memory");
}

// Calls `transfer`, which is pread() or pwrite(), until all bytes are transferred. Returns false on
// an error.
template <typename Transfer, typename Byte>
bool TransferAll(Transfer transfer, int fd, int64_t offset, std::span<Byte> data) {
  while (!data.empty()) {
    const ssize_t count = transfer(fd, data.data(), data.size(), offset);
    if (count <= 0) return false;
    data = data.subspan(count);
    offset += count;
  }
  return true;
}

int CreateUnlinkedFile(const std::filesystem::path& directory) {
  std::string path = directory / "scratch-XXXXXX";
  const int fd = mkostemp(path.data(), O_CLOEXEC);
  if (fd < 0) ThrowError("create");
  unlink(path.c_str());
  posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
  return fd;
}

}  // namespace

ScratchFile::ScratchFile(const std::filesystem::path& directory)
    : fd_(CreateUnlinkedFile(directory)) {}

ScratchFile::~ScratchFile() { close(fd_); }

void ScratchFile::Write(int64_t offset, std::span<const std::byte> data) const {
  if (!TransferAll(pwrite, fd_, offset, data)) ThrowError("write");
}

void ScratchFile::Read(int64_t offset, std::span<std::byte> data) const {
  if (!TransferAll(pread, fd_, offset, data)) ThrowError("read");
}

bool ScratchFile::ReadIfCached(int64_t offset, std::span<std::byte> data) const {
  const iovec destination{data.data(), data.size()};
  if (preadv2(fd_, &destination, 1, offset, RWF_NOWAIT) == std::ssize(data)) return true;
  if (errno != EOPNOTSUPP) posix_fadvise(fd_, offset, std::ssize(data), POSIX_FADV_WILLNEED);
  return false;
}

}  // namespace daggerfleet
