// The SDK's entry point for collecting data for a run.

#ifndef DAGGERFLEET_WORKER_ROLLOUT_ROLLOUT_H_
#define DAGGERFLEET_WORKER_ROLLOUT_ROLLOUT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "daggerfleet/client/cpp/client.h"
#include "daggerfleet/worker/actor.h"

namespace daggerfleet {

struct RolloutOptions {
  // The alias that selects the novice's policy version: "latest", "best" or "stable".
  std::string follow = "latest";
  // Whether to accept evaluation episodes, in which the novice is in control with no expert. If
  // unset, they are accepted unless the run has `method: hg`. Set it to false on a real robot: with
  // `method: hg`, collection then continues during an outage, within the label budget.
  //
  // A worker that does not evaluate executes `controls.safe`, if the run sets it, whenever it stops
  // stepping in the middle of an episode.
  std::optional<bool> evaluates;
  // Requests that Rollout() send its recorded steps and return before the run ends.
  std::stop_token stop;
  // The directory for an on-disk outbox, or "" for an in-memory one. If unset, the outbox is in
  // GetDefaultOutboxDirectory() when labels cannot be regenerated (with `method: hg`, or if
  // `evaluates` is false), and otherwise in memory.
  std::optional<std::string> outbox;
  // Collection pauses while the unacked batches total this many bytes. At least one row must fit.
  int64_t outbox_bytes = int64_t{4} << 30;
  // Whether the expert is a human operator at the dashboard. Requires `method: hg` without `sync`,
  // and exactly one actor, whose expert may be null. Steps run at `controls.rate`, and the worker
  // does not evaluate. A Box action requires `controls.safe`.
  bool operated = false;
};

// The data that one worker sent.
struct Contribution {
  int64_t steps = 0;
  int64_t labels = 0;
};

// Collects data with `actors`, on the calling thread, until the run ends or `options.stop` is
// requested. Reconnects indefinitely while the server is unreachable. Before returning, even with
// an error, it sends every recorded step and the orphaned outboxes in its outbox directory.
//
// InvalidArgument: an argument is invalid, the actors' spaces differ from the run's, or a value
// does not match its space.
// Aborted: an environment or an expert threw.
// FailedPrecondition: the run failed.
// DataLoss: see WorkerStream::Drain().
absl::StatusOr<Contribution> Rollout(const Client& client, const v1::Run& run,
                                     std::span<Actor> actors, const RolloutOptions& options = {});

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_ROLLOUT_ROLLOUT_H_
