// Keeps a network that starts from an initial policy from forgetting what its few new labels do not
// cover (pseudo-rehearsal; Robins, 1995).

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_REHEARSAL_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_REHEARSAL_H_

#include <cstdint>
#include <span>
#include <vector>

#include "daggerfleet/server/dataset/minibatch_sampler.h"
#include "daggerfleet/server/learner/model/network.h"

namespace daggerfleet {

struct RehearsalOptions {
  int64_t seed = 0;
  int64_t first_step = 0;  // Of the fit, counted over the run. Each fit has its own rows.
  int64_t step_count = 1;
  int64_t batch_size = 1;
  // The weight of the rehearsal's loss, relative to that of the labels.
  float weight = 0;
};

// The synthetic rows of one fit. Their inputs are drawn from the distribution that the initial
// policy's scaling describes, and their images are displaced copies of labelled ones. A member's
// targets are the raw outputs of its own initial weights, so the loss starts at 0. Immutable.
class Rehearsal {
 public:
  // `initial_network` has the initial weights, adapted to the sampler's current normalization.
  // `initial_scaling` is that of the initial policy. A linear model gets no rows.
  Rehearsal(const v1::Spaces& spaces, const MinibatchSampler& sampler,
            const Network& initial_network, const store::Scaling& initial_scaling,
            const RehearsalOptions& options);

  float weight() const { return weight_; }
  // The model with a regression head on its raw outputs.
  const ModelSpec& model() const { return model_; }
  std::span<const float> GetInitialParameters(int64_t member) const;

  // Writes the rows of a step to `minibatch`, to which the result refers.
  RehearsalLoss PrepareLoss(int64_t member, int64_t step, Minibatch& minibatch) const;

 private:
  const float weight_;
  const ModelSpec model_;
  const TargetBounds bounds_;
  const std::vector<float> initial_parameters_;
  std::vector<Minibatch> minibatches_;
  std::vector<std::vector<float>> targets_;  // For each minibatch: [members, rows, outputs].
};

// A rehearsal keeps at most this many bytes of inputs, or one minibatch if that is larger.
inline constexpr int64_t kMaxRehearsalBytes = int64_t{16} << 20;

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_REHEARSAL_H_
