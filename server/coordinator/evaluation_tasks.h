// Spreads evaluation episodes over the tasks that a run's evaluators have named.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_EVALUATION_TASKS_H_
#define DAGGERFLEET_SERVER_COORDINATOR_EVALUATION_TASKS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daggerfleet/server/coordinator/session_table.h"

namespace daggerfleet {

struct EvaluationShard {
  int episode_count = 0;
  std::optional<std::string> task;  // As in store::PendingAssignment.
};

// Splits `episode_count` episodes on consecutive seeds into shards. If evaluators run different
// tasks, each task gets an equal part. The same `seed_offset` then maps the same seeds to each
// task, so that the results of two versions form pairs.
std::vector<EvaluationShard> PlanEvaluationShards(const SessionTable& sessions, int episode_count,
                                                  int64_t seed_offset);

// Returns the number of `results` of each task that they or a connected evaluator have named.
std::map<std::string, int> CountEpisodesByTask(const SessionTable& sessions,
                                               std::span<const v1::EpisodeResult> results);

// Marks a result without an outcome as unsuccessful if its task reports success, because some
// environments report nothing until they succeed. If no result has an outcome, `reports_success`
// decides.
void FillMissingOutcomes(bool reports_success, std::span<v1::EpisodeResult> results);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_EVALUATION_TASKS_H_
