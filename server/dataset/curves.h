// The dashboard's training curves.

#ifndef DAGGERFLEET_SERVER_DATASET_CURVES_H_
#define DAGGERFLEET_SERVER_DATASET_CURVES_H_

#include "absl/status/statusor.h"
#include "daggerfleet/server/dataset/episode_index.h"
#include "daggerfleet/v1/console.pb.h"

namespace daggerfleet {

// Returns at most 256 points, and no versions. `index` must be at the snapshot of `dataset`.
//
// The points of a small dataset have equal step counts, and are computed from its batches. Those of
// a larger one consist of whole spans, so that no batch is read. Safety stops and standby do not
// count towards the doubt or the intervention rate.
absl::StatusOr<v1::Curves> ComputeCurves(const StoredDataset& dataset, const EpisodeIndex& index);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_CURVES_H_
