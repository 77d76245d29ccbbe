// Streams selected columns and episodes of a dataset, for Trainer.ReadData.

#ifndef DAGGERFLEET_SERVER_DATASET_DATASET_READER_H_
#define DAGGERFLEET_SERVER_DATASET_DATASET_READER_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "daggerfleet/server/store/batches.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

// Visits the visible rows of `snapshot` that `request` selects, in commit order, or for a `sync`
// run in AssignmentOrder. Frames are read only for the requested observations, and are decoded. A
// stored batch is split if it exceeds kMaxDecodedBytes, and is skipped if it is damaged. Stops at
// the first error from `visit`, and returns it.
//
// InvalidArgument: a column is unknown, or the filter is invalid. NotFound: the filter has an
// unknown episode id, or the run was deleted.
absl::Status ReadDataset(const Store& store, const store::RunDefinition& run,
                         const DatasetSnapshot& snapshot, const v1::ReadDataRequest& request,
                         absl::FunctionRef<absl::Status(const v1::Batch&)> visit);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_DATASET_READER_H_
