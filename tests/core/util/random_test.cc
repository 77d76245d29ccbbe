#include "daggerfleet/core/util/random.h"

#include "harness/test_util.h"
#include "harness/test_vectors.h"

namespace daggerfleet {
namespace {

TEST(RandomTest, MatchesTestVectors) {
  for (const Json& vector : LoadTestVectors("random")) {
    SCOPED_TRACE(vector["name"].get<std::string>());
    const auto keys = vector["keys"].get<std::vector<int64_t>>();
    Random integers = keys.empty()       ? Random()
                      : keys.size() == 1 ? Random(keys[0])
                                         : Random(keys[0], keys[1]);
    Random reals = integers;
    for (const Json& expected : vector["next"]) {
      EXPECT_EQ(std::to_string(integers.Next()), expected.get<std::string>());
    }
    for (const Json& expected : vector["uniform"])
      EXPECT_EQ(reals.Uniform(), expected.get<double>());
  }
}

}  // namespace
}  // namespace daggerfleet
