#include "daggerfleet/server/store/row_summarizer.h"

#include <algorithm>

namespace daggerfleet {

RowSummarizer::RowSummarizer(const store::BatchRecord& record)
    : batch_(record.batch()), server_times_(record) {}

void RowSummarizer::AddRow(int64_t row, int64_t row_id, store::Span& span) const {
  store::RowTotals& totals = *span.mutable_totals();
  const RowTimes times = server_times_[row];
  const bool is_first = totals.step_count() == 0;
  if (is_first) {
    span.set_episode(episodes_[row]);
    span.set_source(batch_.source());
    span.set_token(batch_.token());
    span.set_first_row_id(row_id);
    totals.set_start_time(times_[row]);
  }
  span.set_last_row_id(row_id);
  if (is_first || times.time < span.min_time()) span.set_min_time(times.time);
  if (is_first || times.time > span.max_time()) span.set_max_time(times.time);
  if (is_first || times.record_time < span.min_record_time()) {
    span.set_min_record_time(times.record_time);
  }
  if (is_first || times.record_time > span.max_record_time()) {
    span.set_max_record_time(times.record_time);
  }

  totals.set_step_count(totals.step_count() + 1);
  totals.set_reward_sum(totals.reward_sum() + rewards_[row]);
  totals.set_max_doubt(std::max(totals.max_doubt(), doubts_[row]));
  if (IsLabelled(row)) totals.set_label_count(totals.label_count() + 1);
  if (failed_[row] != 0) totals.set_failed(true);
  if (EndsEpisode(row)) totals.set_ended(true);

  const ControlMode mode = modes_[row];
  if (mode == ControlMode::kExpert) {
    totals.set_expert_step_count(totals.expert_step_count() + 1);
  } else if (mode != ControlMode::kPolicy) {
    return;
  } else if (!totals.has_first_policy_step()) {
    totals.set_first_policy_step(steps_[row]);
  }
  totals.set_controlled_step_count(totals.controlled_step_count() + 1);
  // There is no doubt before the first policy version.
  if (versions_[row] > 0) {
    totals.set_doubt_count(totals.doubt_count() + 1);
    totals.set_doubt_sum(totals.doubt_sum() + doubts_[row]);
  }
}

}  // namespace daggerfleet
