#include "daggerfleet/client/cpp/server_clock.h"

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

TEST(ServerClockTest, OffsetFollowsJumpsOfTheWallClock) {
  ServerClock clock;
  EXPECT_EQ(clock.GetOffset(/*steady_time=*/10, /*wall_time=*/400), 0);
  clock.Synchronize(/*server_time=*/1000, /*request_time=*/10, /*response_time=*/10.5);
  EXPECT_EQ(clock.GetOffset(15, 405), 600);
  EXPECT_EQ(clock.GetOffset(15, 2005), -1000);
}

TEST(ServerClockTest, KeepsTheTightestPossibleEstimate) {
  const struct {
    std::string_view name;
    double server_time;
    double request_time;
    double expected_offset;
  } cases[] = {
      {"the request waited for the server", 1090, 20, 990},
      {"the server's clock was set forward", 5000, 99.5, 4900.5},
      {"the server's clock was set back", 500, 99.5, 400.5},
      {"both", 5000, 20, 4901},
  };
  for (const auto& [name, server_time, request_time, expected_offset] : cases) {
    SCOPED_TRACE(name);
    ServerClock clock;
    clock.Synchronize(1000, 10, 10.5);
    clock.Synchronize(server_time, request_time, /*response_time=*/100);
    EXPECT_EQ(clock.GetOffset(0, 0), expected_offset);
  }
}

}  // namespace
}  // namespace daggerfleet
