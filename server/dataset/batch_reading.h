// What the readers of a StoredDataset share: the order of batches, and bounded reads of rows.

#ifndef DAGGERFLEET_SERVER_DATASET_BATCH_READING_H_
#define DAGGERFLEET_SERVER_DATASET_BATCH_READING_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/store/stored_dataset.h"

namespace daggerfleet {

// A read of rows decodes at most this many bytes of observations at once, or a single row.
inline constexpr int64_t kMaxDecodedBytes = 4 * kMiB;

// Returns whether `snapshot` has any change that `earlier` lacks.
bool IsNewerSnapshot(const DatasetSnapshot& snapshot, const DatasetSnapshot& earlier);

// Returns whether rows of `earlier` may have been hidden or restored other than by the discard of a
// whole episode.
bool HasRowRevisions(const DatasetSnapshot& snapshot, const DatasetSnapshot& earlier);

// Returns the ascending numbers of the batches in `dataset`'s snapshot that hold rows of `episode`.
std::vector<int64_t> ListEpisodeBatches(const StoredDataset& dataset, const StoredEpisode& episode);

// Orders the batches of a `sync` run by assignment, and by number within an assignment, so that the
// order does not depend on which worker finished first. A batch without an assignment follows all
// batches with lower numbers.
class AssignmentOrder {
 public:
  // Batches must be added in the order of their numbers.
  void AddBatch(int64_t batch_number, int64_t assignment);
  // Adds the batches of `dataset` that follow those added so far.
  absl::Status AddNewBatches(const StoredDataset& dataset);

  std::vector<int64_t> ListBatchNumbers() const;

 private:
  struct Entry {
    int64_t assignment = 0;
    int64_t batch_number = 0;
  };

  std::vector<Entry> entries_;
  int64_t max_assignment_ = 0;
};

// Receives the decoded rows, and their indices in the stored batch. It may modify `chunk`.
using RowChunkVisitor =
    absl::FunctionRef<absl::Status(v1::Batch& chunk, std::span<const int64_t> rows)>;

// Visits `rows` of `batch` in chunks of up to kMaxDecodedBytes, for rows of `row_bytes`. It stops
// without an error at a damaged frame, which the store reports. Returns the first error of `visit`.
absl::Status ReadRowChunks(const StoredDataset& dataset, const StoredBatch& batch,
                           std::span<const int64_t> rows, int64_t row_bytes, RowChunkVisitor visit,
                           const RowReadOptions& options = {});

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_BATCH_READING_H_
