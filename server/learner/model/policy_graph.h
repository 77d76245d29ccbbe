// Converts a trained ensemble into a policy file.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_POLICY_GRAPH_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_POLICY_GRAPH_H_

#include <cstdint>
#include <span>
#include <string>

#include "daggerfleet/server/dataset/normalization.h"
#include "daggerfleet/server/learner/model/model_spec.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Returns a serialized ONNX model that maps raw observations to `action` and `doubt`. It contains
// the input scaling, all members and the action's bounds. `parameters` is [members, parameters].
std::string BuildPolicyFile(const store::RunDefinition& run, int64_t version,
                            const ModelSpec& model, const Normalization& normalization,
                            std::span<const float> parameters);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_POLICY_GRAPH_H_
