#include "daggerfleet/server/config/defaults.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/config/config_queries.h"
#include "daggerfleet/server/config/presets.h"
#include "daggerfleet/server/config/validation.h"
#include "daggerfleet/server/dataset/sampling_rules.h"
#include "daggerfleet/server/learner/model/model_spec.h"

namespace daggerfleet {
namespace {

using Gate = v1::Config::Gate;

// The limit on the feature map elements of one minibatch.
constexpr int64_t kMaxMinibatchElements = int64_t{1} << 30;

// Returns the number of labels that the other defaults are sized for. The budget has not been
// validated yet, so the result is clamped.
int64_t GetPlannedLabels(const v1::Config& config) {
  constexpr int64_t kLabelsWithoutBudget = 5000;
  if (!config.has_labels() && !config.has_steps()) return kLabelsWithoutBudget;
  return std::clamp<int64_t>(config.has_labels() ? config.labels() : config.steps(), 1,
                             int64_t{1} << 40);
}

void FillRoundDefaults(int64_t planned_labels, v1::Config& config) {
  v1::Config::Rounds& rounds = *config.mutable_rounds();
  // A novice that takes control too early fails immediately, and spends the budget on states that
  // the expert never visits. The expert therefore controls the first 30% of the labels, with a cap
  // so that a large budget does not delay the novice.
  if (!rounds.has_first_labels()) {
    rounds.set_first_labels(rounds.has_labels()
                                ? rounds.labels()
                                : std::clamp<int64_t>(planned_labels * 3 / 10, 1, 10'000));
  }
  if (!rounds.has_labels()) rounds.set_labels(std::clamp<int64_t>(planned_labels / 20, 16, 2000));
  if (config.sync()) {
    rounds.set_staleness(0);
  } else if (!rounds.has_staleness()) {
    rounds.set_staleness(1);
  }
  if (!rounds.has_lease_seconds()) rounds.set_lease_seconds(60);
}

// Returns the rule that the thresholds in `gate` imply.
Gate::Rule InferGateRule(const Gate& gate) {
  if (!gate.has_discrepancy()) return Gate::DOUBT;
  return gate.has_doubt() || gate.has_ask_rate() ? Gate::BOTH : Gate::DISCREPANCY;
}

// Also rejects the keys that the gate would ignore, which is possible only before the defaults are
// filled in.
absl::Status ResolveGate(v1::Config& config) {
  if (config.method() != v1::Config::ENSEMBLE) {
    if (!config.has_gate()) return absl::OkStatus();
    return InvalidArgument("gate: requires `method: ensemble`, but method is %s",
                           absl::AsciiStrToLower(v1::Config::Method_Name(config.method())));
  }
  Gate& gate = *config.mutable_gate();
  if (!gate.has_rule()) gate.set_rule(InferGateRule(gate));
  if (gate.has_doubt() && gate.has_ask_rate()) {
    return InvalidArgument("gate: expected doubt or ask_rate, got both");
  }
  const bool uses_doubt = gate.rule() == Gate::DOUBT || gate.rule() == Gate::BOTH;
  const bool uses_discrepancy = gate.rule() == Gate::DISCREPANCY || gate.rule() == Gate::BOTH;
  const bool uses_ask_rate = gate.rule() != Gate::DISCREPANCY && !gate.has_doubt();
  const bool uses_spacing = uses_ask_rate && gate.rule() == Gate::DOUBT;
  for (const auto& [key, is_unused] : {std::pair("doubt", gate.has_doubt() && !uses_doubt),
                                       {"discrepancy", gate.has_discrepancy() && !uses_discrepancy},
                                       {"ask_rate", gate.has_ask_rate() && !uses_ask_rate},
                                       {"spacing", gate.has_spacing() && !uses_spacing},
                                       {"takeover", gate.has_takeover() && !uses_spacing}}) {
    if (is_unused) {
      return InvalidArgument("gate.%s: has no effect with `rule: %s`%s", key,
                             absl::AsciiStrToLower(Gate::Rule_Name(gate.rule())),
                             uses_doubt && gate.has_doubt() ? " and a fixed gate.doubt" : "");
    }
  }
  if (uses_doubt && config.model().has_members() && config.model().members() < 2) {
    return InvalidArgument("model.members: doubt needs 2 or more, got %d",
                           config.model().members());
  }
  if (uses_ask_rate && !gate.has_ask_rate()) gate.set_ask_rate(0.1);
  if (uses_discrepancy && !gate.has_discrepancy()) gate.set_discrepancy(0.25);
  if (!gate.has_release()) gate.set_release(0.7);
  // Consecutive high-doubt states are nearly identical, so one label is almost as informative as
  // several.
  if (uses_spacing && !gate.has_spacing()) {
    gate.set_spacing(static_cast<int32_t>(std::clamp(0.8 / gate.ask_rate(), 1.0, 1e6)));
  }
  return absl::OkStatus();
}

absl::Status ResolveModelAndLearner(const v1::Spaces& spaces, int64_t planned_labels,
                                    v1::Config& config) {
  const bool has_user_model = config.has_model();
  ABSL_RETURN_IF_ERROR(FillModelDefaults(spaces, planned_labels, *config.mutable_model()));
  ABSL_RETURN_IF_ERROR(CheckModelRanges(config.model()));
  // The spaces of an external learner need not suit the default model, which is never trained.
  if (IsExternal(config) && !has_user_model && !MakeModelSpec(config.model(), spaces).ok()) {
    config.clear_model();
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const ModelSpec spec, MakeModelSpec(config.model(), spaces));
  // Labels that a gate selects are less redundant than consecutive ones, so each gets more samples.
  const double sample_multiplier = std::clamp(EstimateStepsPerLabel(config) / 2.5, 1.0, 4.0);
  ABSL_RETURN_IF_ERROR(FillLearnerDefaults(spec, planned_labels, sample_multiplier, config));
  const int64_t elements_per_row = spec.GetFeatureMapElementCount();
  if (elements_per_row * config.learner().batch_size() > kMaxMinibatchElements) {
    return InvalidArgument(
        "learner.batch_size: expected at most %d for this model's feature maps, got %d",
        kMaxMinibatchElements / elements_per_row, config.learner().batch_size());
  }
  return CheckDevice(config);
}

void FillRemainingDefaults(v1::Config& config) {
  if (!config.beta().has_decay()) config.mutable_beta()->set_decay(0.85);
  if (!config.beta().has_rounds()) config.mutable_beta()->set_rounds(10);
  // A gate with `ask_rate` keeps requesting labels. Any other gate may stop before the budget is
  // spent, so the run needs another stopping condition. A run without a budget never ends by
  // itself.
  if ((HasBudget(config) || HasTarget(config)) && IsSelective(config) &&
      !config.gate().has_ask_rate() && !config.has_quiet_episodes()) {
    config.set_quiet_episodes(30);
  }
  v1::Config::Calibration& calibration = *config.mutable_calibration();
  if (!calibration.has_miss_rate()) calibration.set_miss_rate(0.05);
  if (!calibration.has_lead_steps()) calibration.set_lead_steps(5);
  config.mutable_sampling()->set_correction_share(GetCorrectionShare(config));
  if (!config.has_keep_versions()) config.set_keep_versions(10);
}

}  // namespace

absl::StatusOr<v1::Config> ResolveConfig(v1::Config config, const v1::Spaces& spaces) {
  ABSL_RETURN_IF_ERROR(CheckNameAndMethod(config));
  ABSL_RETURN_IF_ERROR(ValidateSpaces(spaces));
  const int64_t planned_labels = GetPlannedLabels(config);
  ABSL_RETURN_IF_ERROR(ResolveGate(config));
  FillRoundDefaults(planned_labels, config);
  ABSL_RETURN_IF_ERROR(ResolveModelAndLearner(spaces, planned_labels, config));
  FillRemainingDefaults(config);
  ABSL_RETURN_IF_ERROR(CheckResolvedConfig(config, spaces));
  return config;
}

}  // namespace daggerfleet
