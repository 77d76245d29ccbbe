// The interface of a model's output head.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_HEAD_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_HEAD_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>

#include "daggerfleet/core/data/space.h"
#include "daggerfleet/server/dataset/encoding_spec.h"
#include "daggerfleet/server/dataset/minibatch.h"
#include "daggerfleet/server/learner/model/heads/metric_spec.h"
#include "daggerfleet/server/learner/model/hyperparameters.h"
#include "daggerfleet/server/onnx/graph_builder.h"
#include "daggerfleet/store/records.pb.h"

namespace at {
class Tensor;
}  // namespace at

namespace daggerfleet {

// How far training has advanced, for losses that follow a schedule.
struct TrainingProgress {
  double step_count = 0;  // Including the current step.
  int batch_size = 1;
  double label_count = 1;
  // The number of times that each label is expected to be sampled by the end of the run.
  double planned_epochs = 1;
};

// One ensemble member's outputs for a minibatch, with the targets. All tensors are float32.
struct LossInputs {
  const at::Tensor& outputs;  // [rows, output width]
  // [rows, targets]: scaled labels or class indices, or 0 where the label is masked.
  const at::Tensor& targets;
  const at::Tensor& has_label;  // [rows, targets]: 0 where the label is masked, and 1 elsewhere.
  const TargetBounds& bounds;
  TrainingProgress progress;
};

// The policy graph that a head completes.
struct HeadGraph {
  GraphBuilder& graph;
  int64_t member_count;
  const store::Scaling& scaling;
  // EncodedInputs::novelty, which is added to the doubt. Empty if the model has none.
  TensorName novelty;
};

// The losses that the fused kernel differentiates without autograd.
struct FusedHuberLoss {
  float delta;
};
struct FusedCrossEntropyLoss {
  int64_t class_count;
  // [targets, classes], added to the logits. The head owns the storage.
  std::span<const float> class_mask;
};
using FusedLoss = std::variant<FusedHuberLoss, FusedCrossEntropyLoss>;

// Defines what the outputs of a network's last layer mean for one action space: their number, their
// loss, the graph that turns them into an action, and the metrics of that action. A target is one
// element of the action. Heads are immutable and thread-safe.
//
// Each subclass also has these static members, which head_factory.cc checks before it constructs:
//   static bool SupportsAction(const v1::Field& action);
//   static constexpr std::string_view kSupportedActions;  // Completes "the loss needs ...".
class Head {
 public:
  virtual ~Head() = default;

  const v1::Field& action() const { return action_; }
  int64_t target_count() const { return GetElementCount(action_); }

  // Returns the number of outputs of the last layer.
  virtual int64_t GetOutputWidth() const = 0;

  // Returns the scalar loss of a minibatch, to which masked targets contribute nothing. The
  // overrides are defined in losses.cc, because LibTorch's headers are slow to compile.
  virtual at::Tensor ComputeLoss(const LossInputs& inputs) const = 0;

  // Adds `action`, `doubt` and any further outputs to the policy graph. `member_outputs` has the
  // shape [members, batch, output width].
  virtual void AddOutputs(const HeadGraph& context, const TensorName& member_outputs) const = 0;

  // By default, a Box element has RMSE and explained variance, and a discrete element has accuracy
  // and F1.
  virtual MetricSpec GetMetricSpec(int64_t element) const;

  // Returns how the labels of `element` are scaled. By default they are not. A head that
  // standardizes must do so for all elements, and its outputs must be the targets themselves,
  // because the last layer is rescaled when the labels' statistics change.
  virtual TargetSpec GetTargetSpec(int64_t /*element*/) const { return {}; }

  // Returns a description of the loss if the fused kernel implements it.
  virtual std::optional<FusedLoss> GetFusedLoss() const { return std::nullopt; }

  // Returns the settings to use instead of the generic defaults, if the head has its own.
  virtual std::optional<Hyperparameters> GetDefaultHyperparameters() const { return std::nullopt; }

  // Returns the names of additional graph inputs and outputs, which observation keys must avoid.
  virtual std::span<const std::string_view> GetReservedNames() const { return {}; }

 protected:
  explicit Head(v1::Field action) : action_(std::move(action)) {}

 private:
  const v1::Field action_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_HEAD_H_
