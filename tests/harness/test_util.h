// Helpers for the C++ tests that depend only on core/.

#ifndef DAGGERFLEET_TESTS_HARNESS_TEST_UTIL_H_
#define DAGGERFLEET_TESTS_HARNESS_TEST_UTIL_H_

#include <filesystem>
#include <string>

#include "absl/log/check.h"
#include "absl/status/statusor.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/uuid.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace daggerfleet {

using ::testing::HasSubstr;

// Returns an empty string if there is no error.
inline std::string GetErrorMessage(const absl::Status& status) {
  return std::string(status.message());
}
template <typename T>
std::string GetErrorMessage(const absl::StatusOr<T>& result) {
  return GetErrorMessage(result.status());
}

class TemporaryDirectory {
 public:
  TemporaryDirectory() { std::filesystem::create_directories(path_); }
  ~TemporaryDirectory() { std::filesystem::remove_all(path_); }
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() / GenerateUuid();
};

inline v1::Spaces MakeSmallSpaces() { return MakeSpaces(Box({3}, -9, 9), Box({2}, -1, 1)); }

// Returns a batch of one labelled row in MakeSmallSpaces().
inline v1::Batch MakeOneLabelBatch() {
  BatchBuilder builder(MakeSmallSpaces());
  const Observation observation = {Value{1.F, 2.F, 3.F}};
  const Value label{0.F, 1.F};
  CHECK_OK(builder.Add({.observation = &observation, .action = &label, .label = &label}));
  return builder.Take();
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_HARNESS_TEST_UTIL_H_
