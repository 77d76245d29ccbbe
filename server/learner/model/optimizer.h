// The optimizer's constants and state, which LibTorch and the SIMD kernels share.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_OPTIMIZER_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_OPTIMIZER_H_

namespace daggerfleet {

inline constexpr float kAdamBeta1 = 0.9F;
inline constexpr float kAdamBeta2 = 0.99F;
inline constexpr float kAdamEpsilon = 1e-8F;

// The coefficients of one AdamW step, followed by an exponential moving average of the weights:
//   weights = decay_factor * weights
//             - step_size * momentum / (sqrt(variance_gain * variance) + kAdamEpsilon)
//   average += average_rate * (weights - average)
struct OptimizerStep {
  float step_size = 0;      // The learning rate divided by the first moment's bias correction.
  float variance_gain = 1;  // The reciprocal of the second moment's bias correction.
  float decay_factor = 1;
  float average_rate = 1;
};

// One member's arrays, each of ModelSpec::parameter_count() floats. The Network owns them.
struct MemberState {
  float* weights;
  float* average;  // The moving average of the weights, which is what a policy file contains.
  float* momentum;
  float* variance;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_OPTIMIZER_H_
