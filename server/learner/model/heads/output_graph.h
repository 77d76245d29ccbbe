// The parts of a policy graph that several heads share.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_OUTPUT_GRAPH_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_OUTPUT_GRAPH_H_

#include <string_view>
#include <vector>

#include "daggerfleet/server/learner/model/heads/head.h"

namespace daggerfleet {

// Returns the dtype in which the Box `action` is computed: float32 or float64.
std::string_view GetComputeDtype(const v1::Field& action);

// Returns a [targets, classes] matrix to add to the logits of the discrete `action`. It is 0, or a
// large negative number where an element has fewer classes than the largest element.
std::vector<float> MakeClassMask(const v1::Field& action);

// Averages `member_values` over its first axis.
TensorName AddEnsembleMean(GraphBuilder& graph, const TensorName& member_values);

// Converts float32 `targets` of shape [batch, targets] to the units and compute dtype of `action`.
TensorName AddDenormalization(const HeadGraph& context, const v1::Field& action,
                              const TensorName& targets);

// Adds the output `doubt`: gain * sqrt(sum((member_values - mean)^2) / (members * targets)),
// plus `context.novelty`.
// `member_values` is [members, batch, targets], with a last axis of classes if `action` is
// discrete. The sum is over all axes but the batch.
void AddDoubtOutput(const HeadGraph& context, const v1::Field& action,
                    const TensorName& member_values, const TensorName& mean, float gain = 1);

// Adds the outputs `action`, the class with the highest mean probability, and `doubt`. Returns the
// members' probabilities as [members, batch, targets, classes], from `logits` in the same order.
TensorName AddClassOutputs(const HeadGraph& context, const v1::Field& action,
                           const TensorName& logits);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_OUTPUT_GRAPH_H_
