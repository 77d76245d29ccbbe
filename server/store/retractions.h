// Computes which rows a retraction hides. It modifies no batch, so it can be undone until a purge.
// Batch numbers count from the start of the run.

#ifndef DAGGERFLEET_SERVER_STORE_RETRACTIONS_H_
#define DAGGERFLEET_SERVER_STORE_RETRACTIONS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/server/store/batches.h"
#include "daggerfleet/store/dataset.pb.h"

namespace daggerfleet {

// Clocks that differ by less than this are considered to agree, because a measured offset includes
// the network's delay.
inline constexpr double kClockToleranceSeconds = 1;

// A row's times on the server's clock, in Unix seconds.
struct RowTimes {
  // Compared with `Retraction.since` and `until`. It is the column `time` if the clocks agree.
  double time = 0;
  // Compared with `Retraction.time`, so it errs towards being late. It is infinite for a row that
  // is imported or has no timestamp: such a row has the age of its batch.
  double record_time = 0;
};

// A view of a batch's RowTimes. `record` must outlive it.
class RowTimeColumn {
 public:
  explicit RowTimeColumn(const store::BatchRecord& record)
      : record_(record), times_(record.batch(), "time") {}

  RowTimes operator[](int64_t row) const;

 private:
  const store::BatchRecord& record_;
  ScalarColumn<double> times_;
};

// Whether `worker` is empty, is the token's name, or is the source or its part before a colon.
bool MatchesWorker(std::string_view worker, std::string_view source, std::string_view token);

// Validates a requested retraction, and sorts its episodes, as the functions below require.
// InvalidArgument: it has no filter, exceeds a limit, or has an invalid time range.
absl::Status PrepareRetraction(v1::Retraction& retraction);

// Returns, for each row of the batch, whether any of `retractions` hides it.
std::vector<bool> ComputeRetractedRows(const Retractions& retractions, int64_t batch_number,
                                       const store::BatchRecord& record);

// How many of some rows are hidden. With kUnknown, each row must be tested.
enum class Coverage : uint8_t { kNone, kUnknown, kAll };

Coverage ComputeSpanCoverage(const Retractions& retractions, const store::Span& span);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_RETRACTIONS_H_
