// Decodes the image columns of store format 2, for its migration.

#ifndef DAGGERFLEET_SERVER_STORE_PACKING_H_
#define DAGGERFLEET_SERVER_STORE_PACKING_H_

#include "absl/status/status.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// Replaces `packed` with `data` in each column. DataLoss: a packed column is corrupt.
absl::Status UnpackImages(v1::Batch& batch);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_PACKING_H_
