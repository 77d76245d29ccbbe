#include "daggerfleet/server/config/config_queries.h"

namespace daggerfleet {

bool IsSelective(const v1::Config& config) {
  const v1::Config::Gate::Rule rule = config.gate().rule();
  return config.method() == v1::Config::HG ||
         (config.method() == v1::Config::ENSEMBLE &&
          (rule == v1::Config::Gate::DOUBT || rule == v1::Config::Gate::RANDOM));
}

double EstimateStepsPerLabel(const v1::Config& config) {
  constexpr double kEstimateWithoutAskRate = 10;
  if (!IsSelective(config)) return 1;
  return config.gate().has_ask_rate() ? 1 / config.gate().ask_rate() : kEstimateWithoutAskRate;
}

}  // namespace daggerfleet
