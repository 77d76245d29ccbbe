// Erases the rows that a run has hidden for good.

#ifndef DAGGERFLEET_SERVER_STORE_PURGE_H_
#define DAGGERFLEET_SERVER_STORE_PURGE_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/server/store/batches.h"

namespace daggerfleet {

// Applies `change` to a transaction and commits it, unless the run has been deleted.
using PurgeCommitter =
    absl::FunctionRef<absl::Status(absl::FunctionRef<void(Transaction&)> change)>;

// Erases the rows of `snapshot` that are discarded, quarantined or hidden by a purged retraction,
// unless another run that shares them has not hidden them in one of these ways. The other rows keep
// their ids. The snapshot's segments must be sealed, and only one purge may run at a time.
//
// Each commit erases whole rows that were already hidden, so an interrupted purge changes no
// dataset and can be repeated. The files hold the old values until Store::WaitForReclamation()
// returns.
absl::StatusOr<v1::PurgeDataResponse> PurgeDataset(const Store& store,
                                                   const store::RunDefinition& run,
                                                   DatasetSnapshot snapshot, PurgeCommitter commit);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_PURGE_H_
