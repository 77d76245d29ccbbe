// The parameters of an ensemble, with its forward and backward passes in LibTorch.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_NETWORK_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_NETWORK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "daggerfleet/server/dataset/minibatch.h"
#include "daggerfleet/server/learner/model/model_spec.h"
#include "daggerfleet/server/learner/model/optimizer.h"
#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

// y[i] = gain[i] * x[i] + shift[i].
struct AffineMap {
  std::vector<float> gain;
  std::vector<float> shift;
};

// A second loss of a training step: `weight` times the loss of `model`, which differs from the
// network's only in its head and targets, on `minibatch`.
struct RehearsalLoss {
  const ModelSpec& model;
  const TargetBounds& bounds;
  const Minibatch& minibatch;
  float weight;
};

// Holds each member's weights, their moving average and Adam's moments. Not thread-safe, except
// that different members may be trained concurrently. LibTorch's exceptions pass through.
class Network {
 public:
  // Initializes each member from its own random stream of `seed`. A linear model starts at zero.
  Network(ModelSpec model, int64_t seed, v1::Config::Device device = v1::Config::CPU);
  ~Network();

  // Returns to the state that the constructor creates from `seed`.
  void Reset(int64_t seed);

  // Sets the weights and their average to `parameters`, which is [members, parameters], and clears
  // the moments. If it has fewer members than the model, they are repeated.
  void SetParameters(std::span<const float> parameters);

  const ModelSpec& model() const { return model_; }
  // Requires the CPU device.
  MemberState GetMemberState(int64_t member);

  // Takes one optimizer step with autograd's gradient. On a GPU it returns once the work is queued,
  // so that sampling and copying the next minibatch overlap with this step. With `rehearsal`,
  // batch normalization uses its running statistics and does not update them.
  void TrainStep(int64_t member, const Minibatch& minibatch, const TargetBounds& bounds,
                 const TrainingProgress& progress, const OptimizerStep& step,
                 const std::optional<RehearsalLoss>& rehearsal = std::nullopt);
  // Returns the gradient of the member's loss. Like TrainStep(), it updates the running statistics
  // of batch normalization.
  std::vector<float> ComputeGradient(int64_t member, const Minibatch& minibatch,
                                     const TargetBounds& bounds,
                                     const TrainingProgress& progress = {});

  // Returns the outputs of the averaged weights, as [members, rows, output width].
  std::vector<float> ComputeOutputs(const Minibatch& minibatch) const;
  // Returns [members, parameters].
  std::vector<float> GetAveragedParameters() const;
  // Returns whether all weights, averages and moments are finite.
  bool IsFinite() const;

  // Adapts the first and last layers to a new normalization, so that the network computes the same
  // function of raw values. `new_to_old_inputs` covers the normalized inputs.
  // `old_to_new_outputs` is ignored unless the targets are standardized.
  void Rescale(const AffineMap& new_to_old_inputs, const AffineMap& old_to_new_outputs);

  // Returns [weights | average | momentum | variance, members, parameters].
  std::vector<float> SaveState() const;
  // DataLoss: `state` has the wrong size for the model.
  absl::Status RestoreState(std::span<const float> state);

 private:
  struct Tensors;

  const ModelSpec model_;
  const std::unique_ptr<Tensors> tensors_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_NETWORK_H_
