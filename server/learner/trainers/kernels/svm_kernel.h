// Stochastic gradient descent for a linear SVM, with SIMD instructions chosen at run time.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_SVM_KERNEL_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_SVM_KERNEL_H_

#include "daggerfleet/server/dataset/minibatch.h"
#include "daggerfleet/server/learner/model/model_spec.h"
#include "daggerfleet/server/learner/model/optimizer.h"

namespace daggerfleet {

// Takes a subgradient step of `step.step_size` for each row in turn, and accesses only the weights
// of that row's real and active binary inputs. Weight decay, which skips the biases, and the moving
// average are applied once, after the last row. `model.family` must be kSvm.
void ApplySvmStep(const ModelSpec& model, const Minibatch& minibatch, const OptimizerStep& step,
                  const MemberState& state);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_SVM_KERNEL_H_
