#include "daggerfleet/server/store/retractions.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// What a retraction tests of some rows of one episode. A single row has equal bounds.
struct RowBounds {
  int64_t episode = 0;
  int64_t first_batch = 0;
  int64_t last_batch = 0;
  RowTimes min;
  RowTimes max;
};

Coverage ToCoverage(bool matches_all, bool matches_none) {
  if (matches_all) return Coverage::kAll;
  return matches_none ? Coverage::kNone : Coverage::kUnknown;
}

// Ignores the retraction's worker.
Coverage ComputeCoverage(const v1::Retraction& retraction, const RowBounds& rows) {
  if (!retraction.episodes().empty() &&
      !std::ranges::binary_search(retraction.episodes(), rows.episode)) {
    return Coverage::kNone;
  }
  // A retraction applies only to rows that predate it: those already stored, and those that were
  // recorded earlier but delivered later.
  const Coverage by_age = ToCoverage(
      rows.last_batch < retraction.batches() || rows.max.record_time < retraction.time(),
      rows.first_batch >= retraction.batches() && rows.min.record_time >= retraction.time());
  const double since = retraction.has_since() ? retraction.since() : -kNever;
  const double until = retraction.has_until() ? retraction.until() : kNever;
  return std::min(by_age, ToCoverage(rows.min.time >= since && rows.max.time < until,
                                     rows.max.time < since || rows.min.time >= until));
}

}  // namespace

RowTimes RowTimeColumn::operator[](int64_t row) const {
  const double time = times_[row];
  if (time <= 0) return {.time = time, .record_time = kNever};
  if (record_.has_server_time()) return {record_.server_time(), record_.server_time()};
  const double offset = record_.batch().clock_offset();
  return {.time = std::abs(offset) < kClockToleranceSeconds ? time : time + offset,
          .record_time = record_.imported() ? kNever : time + offset};
}

bool MatchesWorker(std::string_view worker, std::string_view source, std::string_view token) {
  return worker.empty() || worker == token || worker == source ||
         (source.starts_with(worker) && source[worker.size()] == ':');
}

absl::Status PrepareRetraction(v1::Retraction& retraction) {
  if (retraction.worker().empty() && retraction.episodes().empty() && !retraction.has_since() &&
      !retraction.has_until()) {
    return InvalidArgument("expected a worker, an episode or a time to retract, got none");
  }
  if (std::ssize(retraction.worker()) > kMaxNameBytes) {
    return InvalidArgument("worker: expected at most %d bytes, got %d", kMaxNameBytes,
                           retraction.worker().size());
  }
  if (retraction.episodes_size() > kMaxRetractedEpisodes) {
    return InvalidArgument("episodes: expected at most %d, got %d", kMaxRetractedEpisodes,
                           retraction.episodes_size());
  }
  if (!std::isfinite(retraction.since()) || !std::isfinite(retraction.until())) {
    return InvalidArgument("since, until: expected finite times, got %g and %g", retraction.since(),
                           retraction.until());
  }
  if (retraction.has_since() && retraction.has_until() &&
      retraction.since() >= retraction.until()) {
    return InvalidArgument("since: expected a time before `until` (%.3f), got %.3f",
                           retraction.until(), retraction.since());
  }
  std::ranges::sort(*retraction.mutable_episodes());
  return absl::OkStatus();
}

std::vector<bool> ComputeRetractedRows(const Retractions& retractions, int64_t batch_number,
                                       const store::BatchRecord& record) {
  const v1::Batch& batch = record.batch();
  std::vector<bool> retracted(batch.rows());
  for (const v1::Retraction& retraction : retractions) {
    if (!MatchesWorker(retraction.worker(), batch.source(), batch.token())) continue;
    const ScalarColumn<int64_t> episodes(batch, "episode");
    const RowTimeColumn times(record);
    for (int64_t row = 0; row < batch.rows(); ++row) {
      const RowBounds bounds{episodes[row], batch_number, batch_number, times[row], times[row]};
      if (ComputeCoverage(retraction, bounds) == Coverage::kAll) retracted[row] = true;
    }
  }
  return retracted;
}

Coverage ComputeSpanCoverage(const Retractions& retractions, const store::Span& span) {
  const RowBounds bounds{.episode = span.episode(),
                         .first_batch = span.first_batch(),
                         .last_batch = span.last_batch(),
                         .min = {span.min_time(), span.min_record_time()},
                         .max = {span.max_time(), span.max_record_time()}};
  Coverage coverage = Coverage::kNone;
  for (const v1::Retraction& retraction : retractions) {
    if (MatchesWorker(retraction.worker(), span.source(), span.token())) {
      coverage = std::max(coverage, ComputeCoverage(retraction, bounds));
    }
  }
  return coverage;
}

}  // namespace daggerfleet
