// Computes the parameters of the workers' expert gates. Every config here has its defaults
// resolved.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_GATING_H_
#define DAGGERFLEET_SERVER_COORDINATOR_GATING_H_

#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Returns the gate for a worker that acts with `version`. An empty record stands for no version.
v1::Gate MakeGate(const v1::Config& config, const store::RunState& state,
                  const store::VersionRecord& version);

// One step of the feedback controller that holds the query rate to `gate.ask_rate`. It compares the
// measured rate since its last step with the target, once there are enough steps to measure it.
// Returns whether the gate has changed.
//
// A fixed quantile of recent doubt is not enough. The version has just trained on those states, so
// new states have higher doubt, by a margin that depends on the task and shrinks during training.
bool UpdateQueryRateController(const v1::Config& config, store::RunState& state);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_GATING_H_
