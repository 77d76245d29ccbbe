// Runs a deployed policy, and switches to a fallback while its doubt is high. It needs no server.

#ifndef DAGGERFLEET_CORE_POLICY_GUARD_H_
#define DAGGERFLEET_CORE_POLICY_GUARD_H_

#include <functional>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/core/policy/policy.h"

namespace daggerfleet {

using Fallback = std::function<absl::StatusOr<Value>(const Observation&)>;

// A fallback that always returns `action`.
Fallback SafeStop(Value action);
// A fallback that returns the action of the policy with the lowest doubt.
Fallback LeastDoubtful(std::vector<Policy> policies);

struct GuardOptions {
  // Default: the first that the policy file has of `calibration.guard_threshold`, `tau` and `gate`.
  std::optional<double> threshold;
  // Control returns to the policy when doubt is below `release * threshold`.
  double release = 0.7;
};

// Returns the default of GuardOptions::threshold for a policy file with these thresholds.
// FailedPrecondition: the file has none.
absl::StatusOr<double> GetDefaultGuardThreshold(const v1::Thresholds& thresholds);

struct GuardDecision {
  Value action;
  float doubt = 0;
  bool handed_over = false;
};

// Not thread-safe.
class Guard {
 public:
  // FailedPrecondition: neither `options` nor the policy file has a threshold.
  static absl::StatusOr<Guard> Create(Policy policy, Fallback fallback,
                                      const GuardOptions& options = {});

  // An observation that is not finite has infinite doubt, and is passed to the fallback.
  // InvalidArgument: the observation or the fallback's action has the wrong dtype or size.
  absl::StatusOr<GuardDecision> Act(const Observation& observation);
  // Call it at the start of each episode.
  void Reset() {
    handed_over_ = false;
    previous_action_.reset();
  }

  double threshold() const { return threshold_; }

 private:
  Guard(Policy policy, Fallback fallback, double threshold, double release);

  Policy policy_;
  Fallback fallback_;
  double threshold_;
  double release_;
  bool handed_over_ = false;
  std::optional<Value> previous_action_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_POLICY_GUARD_H_
