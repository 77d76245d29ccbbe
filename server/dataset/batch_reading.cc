#include "daggerfleet/server/dataset/batch_reading.h"

#include <algorithm>
#include <ranges>

#include "absl/status/status_macros.h"

namespace daggerfleet {

bool IsNewerSnapshot(const DatasetSnapshot& snapshot, const DatasetSnapshot& earlier) {
  return snapshot.batch_count > earlier.batch_count || snapshot.HasRevisionsSince(earlier) ||
         snapshot.episode_revision > earlier.episode_revision;
}

bool HasRowRevisions(const DatasetSnapshot& snapshot, const DatasetSnapshot& earlier) {
  return snapshot.retraction_revision > earlier.retraction_revision ||
         snapshot.damaged_batches.size() > earlier.damaged_batches.size();
}

std::vector<int64_t> ListEpisodeBatches(const StoredDataset& dataset,
                                        const StoredEpisode& episode) {
  std::vector<int64_t> numbers;
  for (const store::Span& span : episode.spans) {
    for (const BatchPart& part : ListBatchParts(span)) {
      if (part.batch_number >= dataset.snapshot().batch_count) return numbers;
      if (numbers.empty() || numbers.back() != part.batch_number) {
        numbers.push_back(part.batch_number);
      }
    }
  }
  return numbers;
}

void AssignmentOrder::AddBatch(int64_t batch_number, int64_t assignment) {
  max_assignment_ = std::max(max_assignment_, assignment);
  entries_.push_back(
      {.assignment = assignment != 0 ? assignment : max_assignment_, .batch_number = batch_number});
}

absl::Status AssignmentOrder::AddNewBatches(const StoredDataset& dataset) {
  const int64_t begin = entries_.empty() ? 0 : entries_.back().batch_number + 1;
  if (begin >= dataset.snapshot().batch_count) return absl::OkStatus();
  return dataset.ScanBatches(begin, dataset.snapshot().batch_count, [&](const StoredBatch& batch) {
    AddBatch(batch.number, batch.batch().assignment());
    return absl::OkStatus();
  });
}

std::vector<int64_t> AssignmentOrder::ListBatchNumbers() const {
  std::vector<Entry> sorted_entries = entries_;
  std::ranges::stable_sort(sorted_entries, {}, &Entry::assignment);
  return {std::from_range, sorted_entries | std::views::transform(&Entry::batch_number)};
}

absl::Status ReadRowChunks(const StoredDataset& dataset, const StoredBatch& batch,
                           std::span<const int64_t> rows, int64_t row_bytes, RowChunkVisitor visit,
                           const RowReadOptions& options) {
  const int64_t chunk_size =
      std::max<int64_t>(1, kMaxDecodedBytes / std::max<int64_t>(row_bytes, 1));
  for (const std::span<const int64_t> chunk_rows : rows | std::views::chunk(chunk_size)) {
    absl::StatusOr<v1::Batch> chunk = dataset.ReadRows(batch, chunk_rows, options);
    if (absl::IsDataLoss(chunk.status())) break;
    ABSL_RETURN_IF_ERROR(chunk.status());
    ABSL_RETURN_IF_ERROR(visit(*chunk, chunk_rows));
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
