// Pure rules for carrying trained weights over to a new scaling of the inputs and targets.

#ifndef DAGGERFLEET_SERVER_LEARNER_RESCALING_H_
#define DAGGERFLEET_SERVER_LEARNER_RESCALING_H_

#include "daggerfleet/server/learner/model/network.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Each map multiplies a weight by at most `max_growth`, and is exact within that limit.

// Maps an input that is normalized by `current` to the same input normalized by `previous`.
AffineMap MakeInputMap(const store::Scaling& previous, const store::Scaling& current,
                       double max_growth);
// Maps an output that is normalized by `previous` to the same output normalized by `current`.
AffineMap MakeOutputMap(const store::Scaling& previous, const store::Scaling& current,
                        double max_growth);

// Returns the factor, at least 1, by which the scales of `current` differ from those of `initial`
// in either direction: the root mean square over the inputs or over the targets, whichever is
// larger. Constant inputs count as unchanged.
double ComputeScalingDrift(const store::Scaling& initial, const store::Scaling& current);

// Copies the gain of each input that is constant in `initial` from `current`, so that its drift is
// measured from the first fit in which it varies.
void FillConstantInputGains(const store::Scaling& current, store::Scaling& initial);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_RESCALING_H_
