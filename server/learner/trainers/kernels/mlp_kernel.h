// Backpropagation and AdamW for a multilayer perceptron, with SIMD instructions chosen at run time.
//
// For models this small, LibTorch spends most of a step on dispatch, allocation and passes over
// memory. Here one member's weights, moments and activations stay in the cache between steps. Tests
// compare the gradients with autograd's.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_MLP_KERNEL_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_MLP_KERNEL_H_

#include <cstdint>
#include <span>
#include <vector>

#include "daggerfleet/server/dataset/minibatch.h"
#include "daggerfleet/server/learner/model/model_spec.h"
#include "daggerfleet/server/learner/model/optimizer.h"
#include "hwy/aligned_allocator.h"

namespace daggerfleet {

// One thread's buffers for a fixed number of rows. FusedMlpTrainer::SupportsModel() must be true
// for `model`, which must outlive the workspace.
struct MlpWorkspace {
  using Buffer = hwy::AlignedVector<float>;

  MlpWorkspace(const ModelSpec& model, int64_t row_count);

  FusedLoss loss;
  Buffer gradient;                  // In the layout of the parameters.
  std::vector<Buffer> activations;  // Each layer's output.
  // For each layer: the activation function's derivative after the forward pass, and the loss's
  // gradient with respect to the pre-activation after the backward pass.
  std::vector<Buffer> deltas;
  Buffer transposed_weights;
};

// Sets `workspace.gradient` to the gradient of the minibatch's mean loss at `weights`.
void ComputeMlpGradient(const ModelSpec& model, const TargetBounds& bounds,
                        const Minibatch& minibatch, const float* weights, MlpWorkspace& workspace);

// Updates all four arrays of `state`, in one pass over memory.
void ApplyAdamStep(const OptimizerStep& step, std::span<const float> gradient,
                   const MemberState& state);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_MLP_KERNEL_H_
