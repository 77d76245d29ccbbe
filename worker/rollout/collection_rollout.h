// The rollout loop for experts that are implemented in code, paced by the server's credits and
// assignments.

#ifndef DAGGERFLEET_WORKER_ROLLOUT_COLLECTION_ROLLOUT_H_
#define DAGGERFLEET_WORKER_ROLLOUT_COLLECTION_ROLLOUT_H_

#include <optional>
#include <span>
#include <stop_token>

#include "absl/status/statusor.h"
#include "daggerfleet/client/cpp/worker_stream.h"
#include "daggerfleet/worker/rollout/rollout.h"

namespace daggerfleet {

struct CollectionOptions {
  // Whether to continue without credits while the server is unreachable, up to
  // ServerState::label_limit, so that a robot's supervisor does not have to wait.
  bool collect_while_disconnected = false;
  // Executed once when the loop starts to wait, and when it ends. A real robot would otherwise
  // continue with its previous action, unsupervised.
  std::optional<Value> safe_action;
  std::stop_token stop;
};

// Collects and evaluates until the run finishes or fails, or `options.stop` is requested. `hello`
// is that of `stream`.
//
// Every recorded step has been passed to `stream` on return, even with an error. The caller drains
// the stream.
absl::StatusOr<Contribution> RunCollectionRollout(const Client& client, const v1::Hello& hello,
                                                  std::span<Actor> actors, WorkerStream& stream,
                                                  const CollectionOptions& options);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_ROLLOUT_COLLECTION_ROLLOUT_H_
