// Helpers for the tests that inspect and damage a store's files.

#ifndef DAGGERFLEET_TESTS_SERVER_STORE_STORE_FILES_H_
#define DAGGERFLEET_TESTS_SERVER_STORE_STORE_FILES_H_

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "daggerfleet/core/util/files.h"
#include "daggerfleet/server/store/store.h"
#include "harness/test_util.h"

namespace daggerfleet {

inline void PutAndCommit(Store& store, const std::string& key, const std::string& value) {
  Transaction transaction(store);
  transaction.Put(key, value);
  CHECK_OK(transaction.Commit());
}

// Compression leaves them as they are, so they can be searched for in files.
inline std::string MakeRandomBytes(size_t byte_count, uint32_t seed) {
  std::mt19937 generator(seed);
  std::string bytes(byte_count, '\0');
  std::ranges::generate(bytes, [&] { return static_cast<char>(generator()); });
  return bytes;
}

// Returns the files of the store whose names contain `name_part`, without mirrors, largest first.
inline std::vector<std::filesystem::path> ListStoreFiles(
    const std::filesystem::path& data_directory, std::string_view name_part) {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry :
       std::filesystem::directory_iterator(data_directory / kDatabaseDirectory)) {
    if (entry.path().filename().string().contains(name_part)) paths.push_back(entry.path());
  }
  std::ranges::sort(paths, std::greater(), [](const std::filesystem::path& path) {
    std::error_code ignored_error;
    return std::filesystem::file_size(path, ignored_error);
  });
  return paths;
}

inline bool IsInAnyFile(const std::filesystem::path& directory, std::string_view bytes) {
  return std::ranges::any_of(std::filesystem::recursive_directory_iterator(directory),
                             [&](const std::filesystem::path& path) {
                               return path.filename() != "LOCK" &&
                                      ReadFile(path, INT32_MAX).value_or("").contains(bytes);
                             });
}

inline void FlipBit(const std::filesystem::path& path, uintmax_t offset) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  const int byte = file.seekg(static_cast<std::streamoff>(offset)).get();
  CHECK(file.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(byte ^ 16)));
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_SERVER_STORE_STORE_FILES_H_
