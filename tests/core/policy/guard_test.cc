#include "daggerfleet/core/policy/guard.h"

#include "harness/test_util.h"
#include "harness/test_vectors.h"

namespace daggerfleet {
namespace {

TEST(GuardTest, DefaultThresholdMatchesTestVectors) {
  for (const Json& vector : LoadTestVectors("guard_threshold")) {
    SCOPED_TRACE(vector["name"].get<std::string>());
    const absl::StatusOr<double> threshold =
        GetDefaultGuardThreshold(ParseMessage<v1::Thresholds>(vector["thresholds"]));
    if (vector["expected"].is_null()) {
      EXPECT_EQ(threshold.status().code(), absl::StatusCode::kFailedPrecondition);
    } else {
      ASSERT_EQ(GetErrorMessage(threshold), "");
      EXPECT_EQ(*threshold, vector["expected"].get<double>());
    }
  }
}

}  // namespace
}  // namespace daggerfleet
