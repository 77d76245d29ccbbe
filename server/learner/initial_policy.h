// The stored policy file from whose weights the built-in learner of a run starts.

#ifndef DAGGERFLEET_SERVER_LEARNER_INITIAL_POLICY_H_
#define DAGGERFLEET_SERVER_LEARNER_INITIAL_POLICY_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/server/learner/model/initial_weights.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/store.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// The file as it was uploaded. Unlike a version's file, it is never pruned.
inline std::string MakeInitialPolicyKey(std::string_view run_id) {
  return keys::MakeDataPrefix(run_id) + "initial_policy";
}

// Returns nullopt if the run has no initial policy, or if an update has since given the run another
// architecture. DataLoss: the stored file is damaged.
absl::StatusOr<std::optional<InitialWeights>> ReadStoredInitialWeights(
    const Store& store, const store::RunDefinition& run);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_INITIAL_POLICY_H_
