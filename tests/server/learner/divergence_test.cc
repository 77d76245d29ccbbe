#include "daggerfleet/server/learner/divergence.h"

#include <cmath>
#include <vector>

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

TEST(DivergenceTest, DetectsNonFiniteAndImplausibleOutputs) {
  const struct {
    std::string_view name;
    double loss;
    std::vector<float> doubts;
    double training_fraction;
    std::string_view expected_symptom;  // Empty if training has not diverged.
  } cases[] = {
      {"ordinary", 0.5, {0.1, 0.2}, 1, ""},
      {"NaN loss", NAN, {0.1}, 0, "not finite"},
      {"infinite doubt", 0.5, {0.1, INFINITY}, 0, "not finite"},
      {"huge loss", 2e4, {0.1}, 1, "the loss is 20000"},
      {"huge loss on a small sample", 2e4, {0.1}, 0.01, ""},
      {"one huge doubt", 0.5, {0.1, 0.1, 2e4}, 1, "the doubt reaches 20000"},
      {"a majority of large doubts", 0.5, {0.1, 300, 300}, 1, "the doubt reaches 300"},
      {"a minority of large doubts", 0.5, {0.1, 0.1, 300}, 1, ""},
      {"huge values on held-out rows", 1e9, {1e9}, 0, ""},
  };
  for (const auto& [name, loss, doubts, training_fraction, expected_symptom] : cases) {
    SCOPED_TRACE(name);
    const absl::Status status = CheckOutputsForDivergence({loss, doubts, training_fraction});
    EXPECT_EQ(status.code(),
              expected_symptom.empty() ? absl::StatusCode::kOk : absl::StatusCode::kInternal);
    EXPECT_THAT(GetErrorMessage(status), HasSubstr(expected_symptom));
  }
}

}  // namespace
}  // namespace daggerfleet
