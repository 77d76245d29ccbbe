#include "daggerfleet/core/policy/gate.h"

#include "harness/test_util.h"
#include "harness/test_vectors.h"

namespace daggerfleet {
namespace {

TEST(ExpertGateTest, MatchesTestVectors) {
  const auto field = ParseMessage<v1::Field>(LoadTestVectors("gate_action_field"));
  const Value proposal = MakeValue(field, std::array{0.0});
  for (const Json& vector : LoadTestVectors("gate")) {
    SCOPED_TRACE(vector["name"].get<std::string>());
    const auto parameters = ParseMessage<v1::Gate>(vector["gate"]);
    ExpertGate gate(vector["seed"].get<int64_t>());
    std::string actual;
    for (size_t step = 0; step < vector["doubts"].size(); ++step) {
      const Json& doubt = vector["doubts"][step];
      const Decision decision{proposal, doubt.is_null() ? 0 : doubt.get<float>()};
      const bool is_queried =
          gate.ShouldQueryExpert(parameters, doubt.is_null() ? nullptr : &decision);
      if (is_queried) {
        const Value label = MakeValue(field, std::array{vector["labels"][step].get<double>()});
        gate.UpdateControl(parameters, field, label, proposal);
      }
      actual += gate.expert_in_control() ? 'D' : is_queried ? '?' : '.';
    }
    EXPECT_EQ(actual, vector["expected"].get<std::string>());
  }
}

TEST(DiscrepancyTest, MatchesTestVectors) {
  for (const Json& vector : LoadTestVectors("discrepancy")) {
    SCOPED_TRACE(vector["name"].get<std::string>());
    const auto field = ParseMessage<v1::Field>(vector["field"]);
    const auto get_elements = [&](const char* key) {
      return vector[key].get<std::vector<double>>();
    };
    EXPECT_NEAR(
        ComputeDiscrepancy(field, MakeValue(field, get_elements("label")),
                           MakeValue(field, get_elements("proposal")), get_elements("scale")),
        vector["expected"].get<double>(), 1e-6);
  }
}

}  // namespace
}  // namespace daggerfleet
