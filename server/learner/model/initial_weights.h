// Recovers the weights and the normalization of a trained ensemble from its policy file.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_INITIAL_WEIGHTS_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_INITIAL_WEIGHTS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/server/dataset/normalization.h"
#include "daggerfleet/server/learner/model/model_spec.h"
#include "daggerfleet/server/onnx/exported_graph.h"

namespace daggerfleet {

struct InitialWeights {
  std::vector<float> parameters;  // [members, parameters]
  InitialNormalization normalization;
};

// The inverse of BuildPolicyFile(): the result computes the same function as `graph`. A file that
// has folded the inputs' gains into its weights does not have their standard deviations, so each
// is taken to be the input's limit divided by kInputLimit. `model` must be for `graph.spaces`.
// InvalidArgument: `graph` was not built from `model`, or has a value that is not finite.
absl::StatusOr<InitialWeights> ReadInitialWeights(const ExportedGraph& graph,
                                                  const ModelSpec& model);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_INITIAL_WEIGHTS_H_
