// Builds and changes the definitions of runs. All functions are pure.

#ifndef DAGGERFLEET_SERVER_CONFIG_RUN_DEFINITION_H_
#define DAGGERFLEET_SERVER_CONFIG_RUN_DEFINITION_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Returns `definition` with `config` resolved from `user_config`, `initial_model` and `spaces`.
// InvalidArgument: as for ResolveConfig().
absl::StatusOr<store::RunDefinition> ResolveDefinition(store::RunDefinition definition);

// The aspects of a run that new settings affect. Stating a default changes none of them.
struct SettingChanges {
  bool stopping = false;     // A budget, a target or `quiet_episodes`.
  bool target = false;       // `target_return` or `target_success`.
  bool weights = false;      // Weights that were trained under the old settings do not apply.
  bool optimizer = false;    // Training differs, but can continue from the same weights.
  bool gate = false;         // Versions need other thresholds.
  bool episodes = false;     // Old and new evaluation results are not comparable.
  bool report = false;       // `evaluation`.
  bool calibration = false;  // `calibration`.
  // A changed key that workers read only when they start, or empty.
  std::string startup_key;
};

struct SettingsUpdate {
  store::RunDefinition definition;
  SettingChanges changes;
  bool is_empty = false;  // The user's settings are the same as before.
};

// Merges the YAML `settings` into the user's config of the run that has `definition` and `state`.
// Defaults follow the new settings, except that a new budget changes neither a model that has
// versions nor a first round that is complete.
// InvalidArgument, naming the key: a setting is invalid, or changes `name`.
absl::StatusOr<SettingsUpdate> MergeSettings(const store::RunDefinition& definition,
                                             const store::RunState& state,
                                             std::string_view settings);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_CONFIG_RUN_DEFINITION_H_
