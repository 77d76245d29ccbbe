// Operations on a run's pending assignments.
//
// An assignment is work with fixed seeds and a fixed version: a shard of an evaluation, or of a
// round of a `sync` run. It stays in the run's state until all of its results have arrived, so any
// worker can repeat it after a disconnect or a restart.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_ASSIGNMENTS_H_
#define DAGGERFLEET_SERVER_COORDINATOR_ASSIGNMENTS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/server/coordinator/batch_preparer.h"
#include "daggerfleet/server/coordinator/session_table.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Returns the size of shard `index` when `total` is split into shards that differ by at most 1.
inline int64_t ComputeShardSize(int64_t total, int64_t shard_count, int64_t index) {
  return (total + shard_count - 1 - index) / shard_count;
}

// Adds a pending assignment with the next id. The caller fills in its seeds and its size.
v1::Assignment& AddAssignment(store::RunState& state, v1::Batch::Purpose purpose, int64_t version);
// Cancelled assignments do not count.
bool HasPendingAssignments(const store::RunState& state, v1::Batch::Purpose purpose);
// Returns the number of labels that the pending training assignments have yet to deliver.
int64_t CountAssignedLabels(const store::RunState& state);
// Ends the round in progress, if there is one. Rows that are still on their way are accepted.
void CancelTrainingAssignments(store::RunState& state);
// Removes the evaluation in progress, if there is one, with its assignments and its comparison.
void CancelEvaluation(store::RunState& state);

// Sends each assignment that no worker holds to an idle worker that can run it, after the policy
// file that it needs. Once collection has ended, training assignments are no longer sent, and
// remain pending only so that their last rows can be accepted.
void DispatchAssignments(CommitGroup& group, const store::RunState& state, SessionTable& sessions,
                         absl::FunctionRef<PolicyFile(int64_t version)> get_policy_file);

// Counts a valid batch towards its assignment, and removes the rows that were already received.
// Returns whether rows are left to store.
// InvalidArgument: the batch does not match the assignment, and nothing was changed.
absl::StatusOr<bool> AcceptAssignmentBatch(const store::RunDefinition& run, store::RunState& state,
                                           PreparedBatch& batch);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_ASSIGNMENTS_H_
