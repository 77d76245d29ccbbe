// Default values for the `model`, `learner` and `augment` sections of a config. All functions are
// pure, and keep the keys that are already set.

#ifndef DAGGERFLEET_SERVER_CONFIG_PRESETS_H_
#define DAGGERFLEET_SERVER_CONFIG_PRESETS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "daggerfleet/server/learner/model/model_spec.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// Fills in `model` from its preset or, if it has none, from `spaces` and `planned_labels`, the
// number of labels that the run is expected to collect.
// InvalidArgument: the preset is unknown, or conflicts with other keys of `model`.
absl::Status FillModelDefaults(const v1::Spaces& spaces, int64_t planned_labels,
                               v1::Config::Model& model);

// Fills in `model`, as the user gave it, from `initial_model`, the model of the run's initial
// policy. If the user has chosen another preset or other layers, only the members are filled in.
void ApplyInitialModel(const v1::Config::Model& initial_model, v1::Config::Model& model);

// Fills in `config.learner` and `config.augment` for `model`. The default numbers of samples per
// label are multiplied by `sample_multiplier`.
// InvalidArgument: `config.augment` or `config.device` is not supported for `model`.
absl::Status FillLearnerDefaults(const ModelSpec& model, int64_t planned_labels,
                                 double sample_multiplier, v1::Config& config);

// Returns whether one fit of `model` is optimal, so that training again on the same labels changes
// nothing.
bool HasClosedFormSolution(const v1::Config::Model& model);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_CONFIG_PRESETS_H_
