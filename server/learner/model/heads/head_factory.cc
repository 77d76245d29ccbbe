#include "daggerfleet/server/learner/model/heads/head_factory.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/ascii.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/learner/model/heads/classification_head.h"
#include "daggerfleet/server/learner/model/heads/dronet_head.h"
#include "daggerfleet/server/learner/model/heads/hinge_head.h"
#include "daggerfleet/server/learner/model/heads/regression_head.h"
#include "daggerfleet/server/learner/model/heads/trail_head.h"

namespace daggerfleet {
namespace {

using Model = v1::Config::Model;

struct HeadType {
  Model::Loss loss;
  // The family of a model that has this head and no hidden layers.
  ModelFamily linear_family;
  std::string_view supported_actions;
  bool (*supports_action)(const v1::Field&);
  std::unique_ptr<const Head> (*create)(const v1::Field&);
};

// `kArguments` follow the action in the call of the constructor.
template <typename HeadClass, auto... kArguments>
constexpr HeadType MakeHeadType(Model::Loss loss,
                                ModelFamily linear_family = ModelFamily::kNeuralNetwork) {
  return {loss, linear_family, HeadClass::kSupportedActions, &HeadClass::SupportsAction,
          [](const v1::Field& action) -> std::unique_ptr<const Head> {
            return std::make_unique<HeadClass>(action, kArguments...);
          }};
}

constexpr std::array kHeadTypes = {
    MakeHeadType<RegressionHead, RegressionHead::kHuberDelta>(Model::HUBER),
    MakeHeadType<RegressionHead, RegressionHead::kSquaredDelta>(Model::SQUARED,
                                                                ModelFamily::kRidge),
    MakeHeadType<ClassificationHead>(Model::CROSS_ENTROPY),
    MakeHeadType<HingeHead>(Model::HINGE, ModelFamily::kSvm),
    MakeHeadType<TrailHead>(Model::TRAIL),
    MakeHeadType<DronetHead>(Model::DRONET),
};

// Returns null if `loss` is unknown.
const HeadType* FindHeadType(Model::Loss loss) {
  const auto* type = std::ranges::find(kHeadTypes, loss, &HeadType::loss);
  return type == kHeadTypes.end() ? nullptr : type;
}

}  // namespace

absl::StatusOr<std::unique_ptr<const Head>> CreateHead(const Model& model,
                                                       const v1::Field& action) {
  const Model::Loss default_loss =
      action.kind() == v1::Field::BOX ? Model::HUBER : Model::CROSS_ENTROPY;
  const Model::Loss loss = model.has_loss() ? model.loss() : default_loss;
  const HeadType* type = FindHeadType(loss);
  if (type == nullptr) return InvalidArgument("model.loss: unknown value %d", loss);
  if (!type->supports_action(action)) {
    return InvalidArgument("model: the %s loss needs %s",
                           absl::AsciiStrToLower(Model::Loss_Name(loss)), type->supported_actions);
  }
  return type->create(action);
}

bool LossSupportsAction(Model::Loss loss, const v1::Field& action) {
  const HeadType* type = FindHeadType(loss);
  return type != nullptr && type->supports_action(action);
}

ModelFamily GetModelFamily(const Model& model) {
  const HeadType* type = FindHeadType(model.loss());
  return type != nullptr && model.layers().empty() ? type->linear_family
                                                   : ModelFamily::kNeuralNetwork;
}

}  // namespace daggerfleet
