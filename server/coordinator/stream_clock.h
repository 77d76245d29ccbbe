// Converts the times of a worker's rows to the server's clock.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_STREAM_CLOCK_H_
#define DAGGERFLEET_SERVER_COORDINATOR_STREAM_CLOCK_H_

#include "absl/time/clock.h"
#include "daggerfleet/store/dataset.pb.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

inline double GetUnixSeconds() { return absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()); }

// Corrects the batch's `clock_offset` if it is implausible, which happens after the worker's clock
// has jumped. Rows were recorded after the stream's previous rows, and before `arrival_time`. If
// neither the batch's offset nor the stream's previous one satisfies that, the rows are taken to
// have been recorded just before they arrived, so that no earlier retraction hides them.
void AlignBatchClock(double arrival_time, store::StreamRecord& stream, store::BatchRecord& record);

// Sets the `clock_offset` of an imported batch. An importer's offset applies only to the times that
// it took from its own clock, and not to those in its files.
void AlignImportClock(double arrival_time, double clock_offset, v1::Batch& batch);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_STREAM_CLOCK_H_
