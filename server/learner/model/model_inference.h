// Derives a model's config from the graph of a policy file whose metadata does not state it.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_MODEL_INFERENCE_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_MODEL_INFERENCE_H_

#include "daggerfleet/server/onnx/exported_graph.h"
#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

// Returns the members, layers, image size and loss that `graph` was built from. What affects only
// training is not in a graph, so the result has no dropout, and has the default regression loss.
// `graph.spaces` must be valid. The result is not validated.
v1::Config::Model InferModelFromGraph(const ExportedGraph& graph);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_MODEL_INFERENCE_H_
