// Decides whether a run can start from the weights of a policy file, and with which model.

#ifndef DAGGERFLEET_SERVER_CONFIG_INITIAL_MODEL_H_
#define DAGGERFLEET_SERVER_CONFIG_INITIAL_MODEL_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Returns `run` with the model of the policy `file` as its `initial_model`, resolved again.
// InvalidArgument: the run has an external learner; the file is not a policy of the built-in
// learner for the run's spaces; or the user has set a different model, and the message names both.
absl::StatusOr<store::RunDefinition> AdoptInitialModel(store::RunDefinition run,
                                                       std::string_view file);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_CONFIG_INITIAL_MODEL_H_
