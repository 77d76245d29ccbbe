// The rules that decide whether training has diverged.

#ifndef DAGGERFLEET_SERVER_LEARNER_DIVERGENCE_H_
#define DAGGERFLEET_SERVER_LEARNER_DIVERGENCE_H_

#include <span>

#include "absl/status/status.h"
#include "daggerfleet/server/learner/model/network.h"

namespace daggerfleet {

// Each function returns Internal, with the symptom, if it detects divergence.

absl::Status CheckWeightsForDivergence(const Network& network);

// A policy's results on a sample of rows.
struct OutputSummary {
  double loss = 0;
  std::span<const float> doubts;
  // The fraction of the training labels that the sample contains, or 0 if large finite outputs are
  // legitimate on these rows.
  double training_fraction = 0;
};

// The loss and the doubts must be finite. If `training_fraction` is positive, they must also be
// within a generous multiple of those of an untrained policy.
absl::Status CheckOutputsForDivergence(const OutputSummary& outputs);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_DIVERGENCE_H_
