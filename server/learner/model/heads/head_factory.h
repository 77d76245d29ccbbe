// Maps the config key `model.loss` to a head. No other code branches on that key.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_HEAD_FACTORY_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_HEAD_FACTORY_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "daggerfleet/server/learner/model/heads/head.h"
#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

// Determines how a model is fitted. The linear families have no hidden layers.
enum class ModelFamily : uint8_t { kNeuralNetwork, kRidge, kSvm };

// Returns the head of `model.loss`, or the default head for `action` if the key is not set.
// InvalidArgument: the loss is unknown, or does not support `action`.
absl::StatusOr<std::unique_ptr<const Head>> CreateHead(const v1::Config::Model& model,
                                                       const v1::Field& action);

// Returns whether CreateHead() succeeds for `loss` and `action`.
bool LossSupportsAction(v1::Config::Model::Loss loss, const v1::Field& action);

ModelFamily GetModelFamily(const v1::Config::Model& model);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_HEAD_FACTORY_H_
