// Decides on each step whether the expert is queried and who is in control. The server supplies the
// parameters. The Python SDK has the same class; tests/vectors/sdk.json tests both.

#ifndef DAGGERFLEET_CORE_POLICY_GATE_H_
#define DAGGERFLEET_CORE_POLICY_GATE_H_

#include <cstdint>
#include <span>

#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/core/util/random.h"

namespace daggerfleet {

// Returns the root mean square difference between `label` and `proposal`, divided per element by
// `scale` if it is not empty. Classes differ by 0 or 1. `label` is first clipped to the field's
// bounds, as a policy's action is.
double ComputeDiscrepancy(const v1::Field& field, const Value& label, const Value& proposal,
                          std::span<const double> scale);

// The gate's state for one episode. Not thread-safe.
class ExpertGate {
 public:
  explicit ExpertGate(int64_t seed);

  // Starts a step, and consumes exactly one random number. `decision` is null if no version exists.
  bool ShouldQueryExpert(const v1::Gate& gate, const Decision* decision);
  // Gives the expert control if its label requires that. Call it after each query.
  void UpdateControl(const v1::Gate& gate, const v1::Field& field, const Value& label,
                     const Value& proposal);
  bool expert_in_control() const { return expert_in_control_; }

 private:
  Random random_;
  bool expert_in_control_ = false;
  double threshold_scale_ = 1;
  int64_t steps_since_query_ = INT32_MAX;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_POLICY_GATE_H_
