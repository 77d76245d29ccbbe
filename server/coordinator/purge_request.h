// Handles PurgeData.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_PURGE_REQUEST_H_
#define DAGGERFLEET_SERVER_COORDINATOR_PURGE_REQUEST_H_

#include "absl/status/statusor.h"
#include "daggerfleet/server/coordinator/commit_loop.h"

namespace daggerfleet {

// Makes the run's retractions permanent, and returns once no file holds its retracted and discarded
// rows, except those that other runs share. It works on the calling thread, and passes only small
// writes to the commit thread. Thread-safe; concurrent purges take turns.
//
// NotFound: the run does not exist. Unavailable: the disk is full or failing; repeat the call.
absl::StatusOr<v1::PurgeDataResponse> ExecutePurgeRequest(const Store& store,
                                                          CommitLoop& commit_loop,
                                                          const v1::RunRequest& request);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_PURGE_REQUEST_H_
