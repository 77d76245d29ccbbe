// What a run learns about its task from the episodes that workers report.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_EPISODE_REPORTS_H_
#define DAGGERFLEET_SERVER_COORDINATOR_EPISODE_REPORTS_H_

#include <optional>
#include <string>

#include "daggerfleet/server/coordinator/session_table.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Records the tasks, outcomes and failures in a valid batch from `session`.
void RecordEpisodeReports(const v1::Batch& batch, Session& session, store::RunState& state);

// Returns why the run must fail, if it has `target_success` and its task reports no success.
std::optional<std::string> CheckSuccessIsReported(const v1::Config& config,
                                                  const store::RunState& state);

// Returns why a collecting run makes no progress, if its episodes keep failing without a label.
std::optional<std::string> DescribeUnlabelledFailures(const store::RunState& state);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_EPISODE_REPORTS_H_
