#include "daggerfleet/server/coordinator/stream_clock.h"

#include "daggerfleet/server/store/retractions.h"
#include "harness/test_util.h"

namespace daggerfleet {
namespace {

store::BatchRecord MakeRecord(const std::vector<double>& times, double clock_offset) {
  store::BatchRecord record;
  v1::Batch& batch = *record.mutable_batch();
  batch.set_rows(std::ssize(times));
  batch.set_clock_offset(clock_offset);
  v1::Column& column = *batch.add_columns();
  column.set_name("time");
  column.set_data(AsBytes<double>(times));
  return record;
}

// The stream's previous row was recorded at the server time 10,000, with a clock that was 100 s
// slow. The batch arrives at 10,600.
TEST(StreamClockTest, FindsTheServerTimesOfRows) {
  const struct {
    std::string_view name;
    std::vector<double> worker_times;
    double clock_offset;
    std::vector<double> expected;
  } cases[] = {
      {"a backlog", {9901, 9902}, 100, {10'001, 10'002}},
      {"a jump that the worker has reported", {5001, 5002}, 5000, {10'001, 10'002}},
      {"replayed after a reboot reset the clock", {9901, 9902}, 10'590, {10'001, 10'002}},
      {"replayed after the clock was set forward", {9901, 9902}, -3000, {10'001, 10'002}},
      {"an unreported jump back", {50, 51}, 100, {10'599, 10'600}},
      {"an unreported jump forward", {90'000, 90'001}, 100, {10'599, 10'600}},
      {"a jump within the batch", {9901, 90'000}, 100, {10'600, 10'600}},
      {"no timestamp", {0, 9901}, 100, {0, 10'001}},
  };
  for (const auto& [name, worker_times, clock_offset, expected] : cases) {
    SCOPED_TRACE(name);
    store::StreamRecord stream;
    stream.set_clock_offset(100);
    stream.set_newest_time(10'000);
    store::BatchRecord record = MakeRecord(worker_times, clock_offset);
    AlignBatchClock(/*arrival_time=*/10'600, stream, record);
    const RowTimeColumn times(record);
    EXPECT_EQ(std::vector({times[0].time, times[1].time}), expected);
  }
}

TEST(StreamClockTest, NetworkDelayDoesNotMoveRowsAcrossATimeFilter) {
  const store::BatchRecord record = MakeRecord({500}, /*clock_offset=*/0.25);
  EXPECT_EQ(RowTimeColumn(record)[0].time, 500);
  EXPECT_EQ(RowTimeColumn(record)[0].record_time, 500.25);
}

TEST(StreamClockTest, AnImportersOffsetAppliesOnlyToItsOwnTimes) {
  for (const auto [time, expected_offset] : {std::pair(990'000., 10'000.), {12.5, 0.}}) {
    store::BatchRecord record = MakeRecord({time}, 0);
    AlignImportClock(/*arrival_time=*/1'000'001, /*clock_offset=*/10'000, *record.mutable_batch());
    EXPECT_EQ(record.batch().clock_offset(), expected_offset);
  }
}

}  // namespace
}  // namespace daggerfleet
