// Shares segments between runs, and erases them once no run lists them.
//
// A run's dataset is a list of segments. Only the last can be open, and then only this run lists
// it. A sealed segment changes only when a purge erases rows that all of its runs hide.

#ifndef DAGGERFLEET_SERVER_STORE_SEGMENTS_H_
#define DAGGERFLEET_SERVER_STORE_SEGMENTS_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "daggerfleet/server/store/store.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Appends the segment `segment_id` to the run's list, and makes it the open segment.
void OpenSegment(Transaction& transaction, std::string_view run_id, const std::string& segment_id,
                 store::RunState& state);

// Makes the run write its next change to a new segment.
inline void SealSegment(store::RunState& state) { state.clear_open_segment(); }

// Gives the new run `fork_id` the source's dataset. It seals the source's open segment, so both
// states must be written. It sets the fields of `fork` that describe the dataset: the batch, row
// and discard counts, the retractions, the damaged batches, `imported_labels`, `last_serial`,
// `last_assignment_id`, and the status's `steps`, `labels` and `expert_calls`. Streams are not
// copied. Its cost is proportional to the number of segments and discards.
void ForkDataset(Transaction& transaction, std::string_view source_id, store::RunState& source,
                 std::string_view fork_id, store::RunState& fork);

// Removes the run from the owners of its segments, and erases those that have no other owner. The
// caller erases the run's own keys.
void ReleaseDataset(Transaction& transaction, std::string_view run_id);

// Erases every record of a segment.
void EraseSegment(Transaction& transaction, std::string_view segment_id);

// Erases the segments that no run lists, which interrupted imports leave. No import may be in
// progress.
absl::Status EraseOrphanSegments(Store& store);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_SEGMENTS_H_
