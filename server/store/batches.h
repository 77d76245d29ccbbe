// Identifies a run's stored batches at one commit. StoredDataset reads them.

#ifndef DAGGERFLEET_SERVER_STORE_BATCHES_H_
#define DAGGERFLEET_SERVER_STORE_BATCHES_H_

#include <cstdint>
#include <vector>

#include "daggerfleet/server/store/store.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

using Retractions = google::protobuf::RepeatedPtrField<v1::Retraction>;

struct RowCount {
  int64_t steps = 0;
  int64_t labels = 0;

  bool operator==(const RowCount&) const = default;
};

// Batches, discard records and episode updates are append-only, so their counts identify them.
struct DatasetSnapshot {
  int64_t batch_count = 0;
  int64_t row_count = 0;  // Including hidden rows. It is the id of the next row.
  int64_t discard_count = 0;
  Retractions retractions;
  int64_t retraction_revision = 0;
  std::vector<int64_t> damaged_batches;  // Sorted. Their rows are hidden.
  // Increases whenever labels are hidden or restored.
  int64_t label_revision = 0;
  // Increases whenever the outcome, task or tags of an episode change after its first batch.
  int64_t episode_revision = 0;

  // Whether rows of `earlier` may have been hidden or restored. If not, this snapshot only appends
  // rows to `earlier`, and changes attributes.
  bool HasRevisionsSince(const DatasetSnapshot& earlier) const {
    return discard_count > earlier.discard_count ||
           retraction_revision > earlier.retraction_revision ||
           damaged_batches.size() > earlier.damaged_batches.size();
  }
};

inline DatasetSnapshot MakeDatasetSnapshot(const store::RunState& state) {
  return {.batch_count = state.batch_count(),
          .row_count = state.stored_row_count(),
          .discard_count = state.discard_count(),
          .retractions = state.retractions(),
          .retraction_revision = state.retraction_revision(),
          .damaged_batches = {state.damaged_batches().begin(), state.damaged_batches().end()},
          .label_revision = state.label_revision(),
          .episode_revision = state.episode_revision()};
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_BATCHES_H_
