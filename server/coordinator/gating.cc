#include "daggerfleet/server/coordinator/gating.h"

#include <algorithm>
#include <cmath>

#include "daggerfleet/server/config/config_queries.h"
#include "daggerfleet/server/coordinator/collection_rules.h"
#include "daggerfleet/server/dataset/threshold_estimator.h"

namespace daggerfleet {

namespace {

// The fraction of the error that one update removes. Workers act with delayed versions, so a gain
// of 1 would overshoot.
constexpr double kControllerGain = 0.5;
// The controller waits for at least this many measured or expected queries.
constexpr double kMinQueriesPerUpdate = 8;
// Errors and offsets are in quantile indices: adding 2 halves the query rate.
constexpr double kMaxError = 4;
constexpr double kMaxQuantileOffset = 60;
// A surplus or deficit of queries, including that of the first round, is compensated over this many
// rounds, or over the rest of the budget if that is less.
constexpr double kCompensationRounds = 16;

// Returns the query rate that brings the run's overall rate to `gate.ask_rate`.
double ComputeTargetQueryRate(const v1::Config& config, const v1::RunStatus& status) {
  const double overall_rate = config.gate().ask_rate();
  const double future_labels =
      std::min(static_cast<double>(ComputeRemainingBudget(config, status)),
               kCompensationRounds * static_cast<double>(config.rounds().labels()));
  const double future_steps =
      (static_cast<double>(status.expert_calls()) + future_labels) / overall_rate -
      static_cast<double>(status.steps());
  return std::clamp(future_labels / std::max(future_steps, 1.0), overall_rate / 4,
                    std::min(2 * overall_rate, 1.0));
}

}  // namespace

v1::Gate MakeGate(const v1::Config& config, const store::RunState& state,
                  const store::VersionRecord& version) {
  const v1::Config::Gate& settings = config.gate();
  v1::Gate gate;
  gate.set_version(version.version().number());
  gate.set_beta(ComputeCurrentBeta(config, state));
  gate.set_ask_chance(IsSelective(config) ? 0 : 1);
  gate.set_supervised(config.method() == v1::Config::HG);
  if (config.method() != v1::Config::ENSEMBLE) return gate;

  gate.set_release(settings.release());
  if (settings.has_discrepancy()) {
    gate.set_take_discrepancy(settings.discrepancy());
    *gate.mutable_action_scale() = state.action_scale();
  }
  const store::QueryRateState& controller = state.query_rate();
  const double target_rate =
      controller.has_target_rate() ? controller.target_rate() : settings.ask_rate();
  if (settings.rule() == v1::Config::Gate::RANDOM) {
    gate.set_ask_chance(target_rate);
  } else if (settings.has_spacing()) {
    // The fraction of steps whose doubt should reach the threshold.
    const double fraction =
        target_rate * settings.spacing() * std::exp2(-controller.quantile_offset() / 2);
    gate.set_ask_doubt(
        settings.ask_rate() == 1 ? 0 : InterpolateQuantile(version.doubt_quantiles(), fraction));
    gate.set_spacing(settings.spacing());
    // The takeover threshold is based on the median doubt or higher. Otherwise the expert would
    // take over on nearly every step whenever nearly every step is queried.
    if (settings.has_takeover()) {
      gate.set_take_doubt(settings.takeover() *
                          InterpolateQuantile(version.doubt_quantiles(), std::min(fraction, 0.5)));
    }
  } else if (settings.rule() != v1::Config::Gate::DISCREPANCY) {
    gate.set_take_doubt(version.version().thresholds().gate());
  }
  return gate;
}

bool UpdateQueryRateController(const v1::Config& config, store::RunState& state) {
  const v1::RunStatus& status = state.status();
  if (!IsSelective(config) || !config.gate().has_ask_rate()) return false;
  if (status.round() == 0 || status.versions() == 0) return false;
  store::QueryRateState& controller = *state.mutable_query_rate();
  if (controller.has_target_rate()) {
    const auto actual_queries = static_cast<double>(status.expert_calls() - controller.labels());
    const double expected_queries =
        controller.target_rate() * static_cast<double>(status.steps() - controller.steps());
    const double min_queries =
        std::max(static_cast<double>(config.rounds().labels()) / 2, kMinQueriesPerUpdate);
    if (std::max(actual_queries, expected_queries) < min_queries) return false;

    const double error = 2 * std::log2((actual_queries + 1) / (expected_queries + 1));
    // At this offset the gate already queries whenever `gate.spacing` allows.
    const double min_offset = std::min(
        2 * std::log2(controller.target_rate() * std::max(config.gate().spacing(), 1)), 0.0);
    controller.set_quantile_offset(std::clamp(
        controller.quantile_offset() + kControllerGain * std::clamp(error, -kMaxError, kMaxError),
        min_offset, kMaxQuantileOffset));
  }
  controller.set_steps(status.steps());
  controller.set_labels(status.expert_calls());
  controller.set_target_rate(ComputeTargetQueryRate(config, status));
  return true;
}

}  // namespace daggerfleet
