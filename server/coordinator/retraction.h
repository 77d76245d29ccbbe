// Creates and undoes retractions.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_RETRACTION_H_
#define DAGGERFLEET_SERVER_COORDINATOR_RETRACTION_H_

#include "absl/status/statusor.h"
#include "daggerfleet/server/coordinator/commit_loop.h"

namespace daggerfleet {

// Returns the retraction that was created or undone, with the numbers of steps and labels that it
// affects. It reads the run's episode records on the calling thread, so that acks are not delayed.
// Thread-safe.
//
// NotFound: no step matches, an episode is unknown, or the retraction to undo is not active.
// FailedPrecondition: the retraction to undo was purged.
// ResourceExhausted: the run has kMaxRetractions retractions that are not purged.
// Aborted: other changes to the dataset kept interfering.
absl::StatusOr<v1::Retraction> ExecuteRetractRequest(const Store& store, CommitLoop& commit_loop,
                                                     const v1::RetractRequest& request);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_RETRACTION_H_
