#include "daggerfleet/core/util/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "absl/strings/str_cat.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/uuid.h"

namespace daggerfleet {
namespace {

using File = std::unique_ptr<FILE, decltype([](FILE* file) { (void)std::fclose(file); })>;

absl::Status MakeFileError(std::string_view verb, const std::filesystem::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", verb, " ", path.string()));
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t max_bytes) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (file == nullptr) return MakeFileError("read", path);
  std::string contents;
  std::array<char, 65536> block{};
  while (std::feof(file.get()) == 0) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) return MakeFileError("read", path);
    if (std::ssize(contents) > max_bytes) {
      return InvalidArgument("%s: expected at most %d bytes", path.string(), max_bytes);
    }
  }
  return contents;
}

absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view contents,
                         FileAccess access) {
  return ReplaceFile(path, [&](ByteSink sink) { return sink(contents); }, access);
}

absl::Status ReplaceFile(const std::filesystem::path& path,
                         absl::FunctionRef<absl::Status(ByteSink)> write, FileAccess access) {
  const std::string temporary_path =
      absl::StrCat(path.string(), ".", GenerateUuid().substr(0, 8), ".partial");
  const File file(fdopen(open(temporary_path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              access == FileAccess::kOwnerOnly ? 0600 : 0666),
                         "wb"));
  if (file == nullptr) return MakeFileError("write", path);
  absl::Status status = write([&](std::string_view chunk) {
    return std::fwrite(chunk.data(), 1, chunk.size(), file.get()) == chunk.size()
               ? absl::OkStatus()
               : MakeFileError("write", path);
  });
  if (status.ok() && std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
      std::rename(temporary_path.c_str(), path.c_str()) == 0) {
    return SyncParentDirectory(path);
  }
  status.Update(MakeFileError("write", path));
  unlink(temporary_path.c_str());
  return status;
}

absl::Status CreatePrivateDirectory(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path directory = path.has_filename() ? path : path.parent_path();
  if (directory.has_parent_path())
    std::filesystem::create_directories(directory.parent_path(), error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot create " + path.string());
  if (mkdir(directory.c_str(), 0700) == 0) return SyncParentDirectory(directory);
  return errno == EEXIST ? absl::OkStatus() : MakeFileError("create", path);
}

absl::Status SyncParentDirectory(const std::filesystem::path& path) {
  const File directory(std::fopen(path.has_parent_path() ? path.parent_path().c_str() : ".", "re"));
  // A directory without read permission cannot be opened, so it is not synced.
  const bool failed =
      directory != nullptr && fsync(fileno(directory.get())) != 0 && errno != EINVAL;
  return failed ? MakeFileError("write", path) : absl::OkStatus();
}

}  // namespace daggerfleet
