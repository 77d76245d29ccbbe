// The real-time rollout loop, in which the expert is a human operator at the dashboard.

#ifndef DAGGERFLEET_WORKER_ROLLOUT_TELEOP_ROLLOUT_H_
#define DAGGERFLEET_WORKER_ROLLOUT_TELEOP_ROLLOUT_H_

#include <stop_token>

#include "absl/status/statusor.h"
#include "daggerfleet/client/cpp/teleop_client.h"
#include "daggerfleet/client/cpp/worker_stream.h"
#include "daggerfleet/worker/rollout/rollout.h"

namespace daggerfleet {

// Steps `environment` at `controls.rate` until the run stops collecting or `stop` is requested. It
// uses no credits, and continues while the server is unreachable. While the run is paused or the
// outbox is full, it executes `controls.safe` and ignores operator input, and it then stays stopped
// until an operator acts. While the outbox is full, it records nothing.
//
// With `controls.safe_hold`, the safe action is the episode's last executed action, and the
// environment is not stepped while there is none.
//
// However the loop ends, its last step executes `controls.safe`, unless the environment has ended
// the episode. Every recorded step has been passed to `stream` on return, even with an error. The
// caller drains the stream.
//
// InvalidArgument: the action is a Box, and `controls.safe` is unset. `environment` was not used.
absl::StatusOr<Contribution> RunTeleopRollout(const v1::Run& run, Environment& environment,
                                              WorkerStream& stream, TeleopClient& teleop,
                                              const std::stop_token& stop);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_ROLLOUT_TELEOP_ROLLOUT_H_
