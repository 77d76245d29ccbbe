#include "daggerfleet/server/store/stored_episode.h"

#include <algorithm>

#include "daggerfleet/core/data/episode_attributes.h"

namespace daggerfleet {

std::vector<BatchPart> ListBatchParts(const store::Span& span) {
  store::SpanBatches batches;
  if (!batches.ParseFromString(span.batches())) return {};
  std::vector<BatchPart> parts;
  int64_t number = span.first_batch();
  for (int i = 0; i < std::min(batches.number_deltas_size(), batches.row_counts_size()); ++i) {
    number += batches.number_deltas(i);
    parts.push_back({.batch_number = number, .row_count = batches.row_counts(i)});
  }
  return parts;
}

void AddBatchPart(const BatchPart& part, store::Span& span) {
  store::SpanBatches batches;
  if (span.batches().empty() || !batches.ParseFromString(span.batches())) {
    span.set_first_batch(part.batch_number);
    span.set_last_batch(part.batch_number);
  }
  batches.add_number_deltas(part.batch_number - span.last_batch());
  batches.add_row_counts(static_cast<int32_t>(part.row_count));
  span.set_last_batch(part.batch_number);
  span.set_batches(batches.SerializeAsString());
}

void AddTotals(const store::RowTotals& later, store::RowTotals& totals) {
  if (totals.step_count() == 0) totals.set_start_time(later.start_time());
  totals.set_step_count(totals.step_count() + later.step_count());
  totals.set_label_count(totals.label_count() + later.label_count());
  totals.set_expert_step_count(totals.expert_step_count() + later.expert_step_count());
  totals.set_controlled_step_count(totals.controlled_step_count() + later.controlled_step_count());
  totals.set_doubt_count(totals.doubt_count() + later.doubt_count());
  totals.set_doubt_sum(totals.doubt_sum() + later.doubt_sum());
  totals.set_max_doubt(std::max(totals.max_doubt(), later.max_doubt()));
  totals.set_reward_sum(totals.reward_sum() + later.reward_sum());
  totals.set_failed(totals.failed() || later.failed());
  totals.set_ended(totals.ended() || later.ended());
  if (!totals.has_first_policy_step() && later.has_first_policy_step()) {
    totals.set_first_policy_step(later.first_policy_step());
  }
  if (later.has_reported_return()) totals.set_reported_return(later.reported_return());
}

void ApplyAttributes(const store::EpisodeRecord& record, v1::EpisodeAttributes& attributes) {
  if (record.clears_success()) attributes.clear_success();
  MergeEpisodeAttributes(record.attributes(), attributes);
}

}  // namespace daggerfleet
