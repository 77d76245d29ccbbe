#include "daggerfleet/server/coordinator/stream_clock.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/server/store/retractions.h"

namespace daggerfleet {
namespace {

// An imported time within this many seconds of the importer's clock is assumed to be from it.
constexpr double kMaxImportSeconds = 3600;

struct TimeRange {
  double first = 0;
  double last = 0;
};

// Ignores the rows without a timestamp.
std::optional<TimeRange> FindTimeRange(const v1::Batch& batch) {
  const ScalarColumn<double> times(batch, "time");
  std::optional<TimeRange> range;
  for (int64_t row = 0; row < batch.rows(); ++row) {
    const double time = times[row];
    if (time <= 0) continue;
    range = range ? TimeRange{std::min(range->first, time), std::max(range->last, time)}
                  : TimeRange{time, time};
  }
  return range;
}

}  // namespace

void AlignBatchClock(double arrival_time, store::StreamRecord& stream, store::BatchRecord& record) {
  const std::optional<TimeRange> found = FindTimeRange(record.batch());
  if (!found) return;
  const TimeRange range = *found;
  // The server's own clock may have been set back.
  const bool has_lower_bound = stream.has_newest_time() && stream.newest_time() <= arrival_time;
  const auto is_plausible = [&](double offset) {
    return range.last + offset <= arrival_time + kClockToleranceSeconds &&
           (!has_lower_bound ||
            range.first + offset >= stream.newest_time() - kClockToleranceSeconds);
  };

  double offset = record.batch().clock_offset();
  if (!is_plausible(offset)) {
    const bool keeps_offset = stream.has_clock_offset() && is_plausible(stream.clock_offset());
    offset = keeps_offset ? stream.clock_offset() : arrival_time - range.last;
  }
  record.mutable_batch()->set_clock_offset(offset);
  if (is_plausible(offset)) {
    stream.set_clock_offset(offset);
    stream.set_newest_time(std::min(range.last + offset, arrival_time));
  } else {
    // The jump is within the batch. The lower bound stays, since later batches may be a backlog.
    record.set_server_time(arrival_time);
  }
}

void AlignImportClock(double arrival_time, double clock_offset, v1::Batch& batch) {
  const std::optional<TimeRange> range = FindTimeRange(batch);
  const bool uses_own_clock =
      range && std::abs(range->last + clock_offset - arrival_time) < kMaxImportSeconds;
  batch.set_clock_offset(uses_own_clock ? clock_offset : 0);
}

}  // namespace daggerfleet
