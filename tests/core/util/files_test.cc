#include "daggerfleet/core/util/files.h"

#include <sys/resource.h>

#include <csignal>

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

TEST(FilesTest, FailedWriteKeepsPreviousContents) {
  const TemporaryDirectory directory;
  const auto file = directory.path() / "policy.onnx";
  ASSERT_EQ(GetErrorMessage(ReplaceFile(file, "old")), "");
  rlimit original_limit{};
  getrlimit(RLIMIT_FSIZE, &original_limit);
  const rlimit one_byte_limit{1, original_limit.rlim_max};
  (void)std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &one_byte_limit);
  const absl::Status status = ReplaceFile(file, "new");
  setrlimit(RLIMIT_FSIZE, &original_limit);
  EXPECT_THAT(GetErrorMessage(status), HasSubstr("File too large"));
  EXPECT_EQ(ReadFile(file, 10).value(), "old");
}

}  // namespace
}  // namespace daggerfleet
