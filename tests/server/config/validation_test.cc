#include "daggerfleet/server/config/validation.h"

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

TEST(CheckSameConfigTest, NamesTheKeysThatDiffer) {
  v1::Config stored;
  stored.set_labels(10);
  v1::Config requested = stored;
  EXPECT_TRUE(CheckSameConfig(stored, requested).ok());
  requested.set_labels(20);
  const absl::Status status = CheckSameConfig(stored, requested);
  EXPECT_EQ(status.code(), absl::StatusCode::kAlreadyExists);
  EXPECT_THAT(GetErrorMessage(status), HasSubstr("labels: 10 -> 20"));
}

TEST(CheckDeviceTest, AcceptsTheCpuAndRejectsUnknownDevices) {
  v1::Config config;
  EXPECT_TRUE(CheckDevice(config).ok());
  config.set_device(static_cast<v1::Config::Device>(99));
  EXPECT_EQ(GetErrorMessage(CheckDevice(config)), "device: unknown value 99");
}

}  // namespace
}  // namespace daggerfleet
