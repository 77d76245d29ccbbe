#include "daggerfleet/server/learner/divergence.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "absl/strings/str_format.h"
#include "daggerfleet/server/learner/model/heads/regression_head.h"

namespace daggerfleet {
namespace {

// A policy that always outputs the mean label has a loss of about 1. On a sample that happens to
// contain every outlier, it has a loss of up to 1 / training_fraction.
constexpr double kMaxLoss = 1e4;
// Clamping the action hides huge outputs from the loss, but not from the doubt.
constexpr double kMaxDoubt = 1e4;
// If the members' outputs are huge and constant, they are all beyond the action's bounds, where
// the doubt counts only a fraction of their spread.
constexpr double kMaxMedianDoubt = kMaxDoubt * RegressionHead::kOutOfBoundsWeight;

absl::Status MakeDivergenceError(std::string_view symptom) {
  return absl::InternalError(
      absl::StrFormat("training diverged: %s; try a lower learner.learning_rate", symptom));
}

}  // namespace

absl::Status CheckWeightsForDivergence(const Network& network) {
  return network.IsFinite() ? absl::OkStatus() : MakeDivergenceError("the weights are not finite");
}

absl::Status CheckOutputsForDivergence(const OutputSummary& outputs) {
  const auto& [loss, doubts, training_fraction] = outputs;
  if (!std::isfinite(loss) ||
      !std::ranges::all_of(doubts, [](float doubt) { return std::isfinite(doubt); })) {
    return MakeDivergenceError("the policy's outputs are not finite");
  }
  if (training_fraction == 0) return absl::OkStatus();
  if (loss * std::min(training_fraction, 1.0) > kMaxLoss)
    return MakeDivergenceError(absl::StrFormat("the loss is %g", loss));
  const auto count_doubts_above = [&](double limit) {
    return std::ranges::count_if(doubts, [limit](float doubt) { return doubt > limit; });
  };
  if (count_doubts_above(kMaxDoubt) > 0 ||
      2 * count_doubts_above(kMaxMedianDoubt) > std::ssize(doubts)) {
    return MakeDivergenceError(absl::StrFormat("the doubt reaches %g", std::ranges::max(doubts)));
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
