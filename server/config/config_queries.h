// Properties that are derived from a run's config. The config's gate must have its defaults.

#ifndef DAGGERFLEET_SERVER_CONFIG_CONFIG_QUERIES_H_
#define DAGGERFLEET_SERVER_CONFIG_CONFIG_QUERIES_H_

#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

// Returns whether a learner outside the server trains the run.
inline bool IsExternal(const v1::Config& config) {
  return config.learner().engine() == v1::Config::Learner::EXTERNAL;
}

// Returns whether `labels`, `steps` or `seconds` bounds collection.
inline bool HasBudget(const v1::Config& config) {
  return config.has_labels() || config.has_steps() || config.has_seconds();
}

// Returns whether evaluation can end collection.
inline bool HasTarget(const v1::Config& config) {
  return config.has_target_return() || config.has_target_success();
}

// Returns whether the expert may leave steps unlabelled.
bool IsSelective(const v1::Config& config);

// Returns the approximate number of environment steps for each label.
double EstimateStepsPerLabel(const v1::Config& config);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_CONFIG_CONFIG_QUERIES_H_
