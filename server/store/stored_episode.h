// An episode, as the sum of its records in a run's segments.

#ifndef DAGGERFLEET_SERVER_STORE_STORED_EPISODE_H_
#define DAGGERFLEET_SERVER_STORE_STORED_EPISODE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "daggerfleet/store/dataset.pb.h"

namespace daggerfleet {

// Describes only visible rows. Batch numbers and row ids count from the start of the run.
struct StoredEpisode {
  int64_t id = 0;
  // Of the first row.
  std::string source;
  std::string token;
  v1::EpisodeAttributes attributes;
  store::RowTotals totals;
  // In the order of their rows. Each has at least one row.
  std::vector<store::Span> spans;
};

// The rows that a span has in one batch.
struct BatchPart {
  int64_t batch_number = 0;
  int64_t row_count = 0;
};

// Returns the batches of `span` in order. Its rows in them are the visible rows of its episode
// whose ids are from `first_row_id` to `last_row_id`: successive spans may share a batch.
std::vector<BatchPart> ListBatchParts(const store::Span& span);

// Records that `span` has `part.row_count` rows in a batch that follows its other batches.
void AddBatchPart(const BatchPart& part, store::Span& span);

// Adds `later`, whose rows follow those of `totals`.
void AddTotals(const store::RowTotals& later, store::RowTotals& totals);

// Overrides `attributes` with those that `record` sets.
void ApplyAttributes(const store::EpisodeRecord& record, v1::EpisodeAttributes& attributes);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_STORED_EPISODE_H_
