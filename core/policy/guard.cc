#include "daggerfleet/core/policy/guard.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"

namespace daggerfleet {
namespace {

bool MatchesDtypesAndSizes(const v1::Spaces& spaces, const Observation& observation) {
  return std::ranges::equal(
      spaces.observation(), observation, [](const v1::Field& field, const Value& value) {
        return field.dtype() == value.dtype() && GetRowSize(field) == std::ssize(value.bytes());
      });
}

}  // namespace

absl::StatusOr<double> GetDefaultGuardThreshold(const v1::Thresholds& thresholds) {
  const v1::Calibration& calibration = thresholds.calibration();
  if (calibration.has_guard_threshold()) return calibration.guard_threshold();
  if (thresholds.has_tau()) return thresholds.tau();
  if (thresholds.has_gate()) return thresholds.gate();
  return absl::FailedPreconditionError(
      absl::StrCat("threshold: the policy file has no guard threshold; pass one, or train with "
                   "calibration.episodes",
                   calibration.note().empty() ? "" : "; ", calibration.note()));
}

Fallback SafeStop(Value action) {
  return [action = std::move(action)](const Observation&) { return action; };
}

Fallback LeastDoubtful(std::vector<Policy> policies) {
  return [policies = std::move(policies)](const Observation& observation) -> absl::StatusOr<Value> {
    std::optional<Decision> lowest_doubt;
    for (const Policy& policy : policies) {
      ABSL_ASSIGN_OR_RETURN(Decision decision, policy.Act(observation));
      if (!lowest_doubt || decision.doubt < lowest_doubt->doubt) lowest_doubt = std::move(decision);
    }
    if (!lowest_doubt) return InvalidArgument("fallback: expected at least one policy");
    return std::move(lowest_doubt->action);
  };
}

Guard::Guard(Policy policy, Fallback fallback, double threshold, double release)
    : policy_(std::move(policy)),
      fallback_(std::move(fallback)),
      threshold_(threshold),
      release_(release) {}

absl::StatusOr<Guard> Guard::Create(Policy policy, Fallback fallback, const GuardOptions& options) {
  ABSL_ASSIGN_OR_RETURN(
      const double threshold,
      options.threshold ? *options.threshold : GetDefaultGuardThreshold(policy.thresholds()));
  if (std::isnan(threshold) || threshold < 0)
    return InvalidArgument("threshold: expected 0 or more, got %g", threshold);
  if (std::isnan(options.release) || options.release < 0 || options.release > 1) {
    return InvalidArgument("release: expected 0 to 1, got %g", options.release);
  }
  if (!fallback) return InvalidArgument("fallback: expected a function");
  return Guard(std::move(policy), std::move(fallback), threshold, options.release);
}

absl::StatusOr<GuardDecision> Guard::Act(const Observation& observation) {
  absl::StatusOr<Decision> decision =
      policy_.Act(observation, previous_action_ ? &*previous_action_ : nullptr);
  if (!decision.ok() && !MatchesDtypesAndSizes(policy_.spaces(), observation))
    return decision.status();
  const float doubt = decision.ok() ? decision->doubt : INFINITY;
  const bool is_confident = doubt < threshold_ * (handed_over_ ? release_ : 1);
  handed_over_ = !is_confident;
  if (is_confident)
    return GuardDecision{previous_action_.emplace(std::move(decision->action)), doubt, false};
  ABSL_ASSIGN_OR_RETURN(Value action, fallback_(observation));
  ABSL_RETURN_IF_ERROR(CheckValue("fallback", policy_.spaces().action(), action));
  return GuardDecision{previous_action_.emplace(std::move(action)), doubt, true};
}

}  // namespace daggerfleet
