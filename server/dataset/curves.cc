#include "daggerfleet/server/dataset/curves.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/server/store/row_summarizer.h"

namespace daggerfleet {
namespace {

constexpr int64_t kMaxPoints = 256;
// Up to this many stored rows, spans are too coarse for a curve.
constexpr int64_t kMaxRowsForExactCurves = 4096;

// The rows and the ends of episodes that one point summarizes.
struct Bucket {
  store::RowTotals totals;
  int64_t return_count = 0;
  double return_sum = 0;
  int64_t outcome_count = 0;
  int64_t success_count = 0;
};

template <typename Number>
double ComputeMean(Number sum, int64_t count) {
  return static_cast<double>(sum) / static_cast<double>(count);
}

// Returns one span for each visible row.
absl::StatusOr<std::vector<store::Span>> ReadRowSpans(const StoredDataset& dataset) {
  std::vector<store::Span> spans;
  spans.reserve(dataset.snapshot().row_count);
  ABSL_RETURN_IF_ERROR(
      dataset.ScanBatches(0, dataset.snapshot().batch_count, [&](const StoredBatch& batch) {
        const RowSummarizer summarizer(batch.record);
        for (const int64_t row : batch.ListVisibleRows()) {
          summarizer.AddRow(row, batch.first_row_id + row, spans.emplace_back());
        }
        return absl::OkStatus();
      }));
  return spans;
}

void AddEpisodeEnd(const StoredEpisode& episode, bool has_retractions, Bucket& bucket) {
  // A recorder may end an episode without flagging its last row, and report only a result. That
  // covers the whole episode, so it may include retracted steps.
  const store::RowTotals& totals = episode.totals;
  if (totals.ended() || (totals.has_reported_return() && !has_retractions)) {
    ++bucket.return_count;
    bucket.return_sum += totals.ended() ? totals.reward_sum() : totals.reported_return();
  }
  if (episode.attributes.has_success()) ++bucket.outcome_count;
  if (episode.attributes.success()) ++bucket.success_count;
}

void AppendPoint(const Bucket& bucket, v1::Curves& curves) {
  const store::RowTotals& totals = bucket.totals;
  const v1::Curves::Point& previous =
      curves.points().empty() ? v1::Curves::Point::default_instance() : *curves.points().rbegin();
  v1::Curves::Point& point = *curves.add_points();
  point.set_steps(previous.steps() + totals.step_count());
  point.set_labels(previous.labels() + totals.label_count());
  point.set_mean_reward(ComputeMean(totals.reward_sum(), totals.step_count()));
  if (totals.controlled_step_count() > 0) {
    point.set_intervention_rate(
        ComputeMean(totals.expert_step_count(), totals.controlled_step_count()));
  }
  if (totals.doubt_count() > 0) {
    point.set_doubt(ComputeMean(totals.doubt_sum(), totals.doubt_count()));
  }
  if (bucket.return_count > 0) {
    point.set_training_return(ComputeMean(bucket.return_sum, bucket.return_count));
  }
  if (bucket.outcome_count > 0) {
    point.set_success_rate(ComputeMean(bucket.success_count, bucket.outcome_count));
  }
}

// A span is never divided between points.
v1::Curves AggregateSpans(std::vector<const store::Span*> spans, const EpisodeIndex& index,
                          bool has_retractions) {
  std::ranges::sort(spans, {}, &store::Span::last_row_id);
  absl::flat_hash_map<int64_t, const StoredEpisode*> episodes_by_last_row_id;
  episodes_by_last_row_id.reserve(index.episodes().size());
  for (const StoredEpisode& episode : index.episodes()) {
    episodes_by_last_row_id[episode.spans.back().last_row_id()] = &episode;
  }
  int64_t total_step_count = 0;
  for (const store::Span* span : spans) total_step_count += span->totals().step_count();
  // With a power of two, existing points keep their ranges while the dataset grows.
  const auto steps_per_point = static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>((total_step_count + kMaxPoints - 1) / kMaxPoints)));

  v1::Curves curves;
  Bucket bucket;
  int64_t step_count = 0;
  for (const store::Span* span : spans) {
    AddTotals(span->totals(), bucket.totals);
    if (const auto entry = episodes_by_last_row_id.find(span->last_row_id());
        entry != episodes_by_last_row_id.end()) {
      AddEpisodeEnd(*entry->second, has_retractions, bucket);
    }
    const int64_t point_index = step_count / steps_per_point;
    step_count += span->totals().step_count();
    if (step_count / steps_per_point > point_index || step_count == total_step_count) {
      AppendPoint(bucket, curves);
      bucket = {};
    }
  }
  return curves;
}

}  // namespace

absl::StatusOr<v1::Curves> ComputeCurves(const StoredDataset& dataset, const EpisodeIndex& index) {
  std::vector<store::Span> row_spans;
  std::vector<const store::Span*> spans;
  if (dataset.snapshot().row_count <= kMaxRowsForExactCurves) {
    ABSL_ASSIGN_OR_RETURN(row_spans, ReadRowSpans(dataset));
    for (const store::Span& span : row_spans) spans.push_back(&span);
  } else {
    for (const StoredEpisode& episode : index.episodes()) {
      for (const store::Span& span : episode.spans) spans.push_back(&span);
    }
  }
  return AggregateSpans(std::move(spans), index, !dataset.snapshot().retractions.empty());
}

}  // namespace daggerfleet
