#include "daggerfleet/server/coordinator/evaluation_tasks.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/coordinator/assignments.h"

namespace daggerfleet {

namespace {

// Bounds the work that is lost with a worker, and the size of a message with every step's doubt.
constexpr int kEpisodesPerAssignment = 50;

}  // namespace

std::vector<EvaluationShard> PlanEvaluationShards(const SessionTable& sessions, int episode_count,
                                                  int64_t seed_offset) {
  std::map<std::string_view, int> worker_counts;
  for (const Session& session : sessions) {
    if (session.hello.evaluates()) ++worker_counts[session.GetOnlyTask()];
  }
  if (worker_counts.empty()) worker_counts[""] = 1;
  const int64_t group_count = std::ssize(worker_counts);
  // The remainder goes to different tasks at different offsets.
  int64_t group_index = Random(seed_offset).UniformInt(group_count);
  std::vector<EvaluationShard> shards;
  for (const auto& [task, worker_count] : worker_counts) {
    const auto group_episodes =
        static_cast<int>(ComputeShardSize(episode_count, group_count, group_index++ % group_count));
    const int shard_count =
        std::min(std::max(worker_count, group_episodes / kEpisodesPerAssignment), group_episodes);
    for (int index = 0; index < shard_count; ++index) {
      EvaluationShard& shard = shards.emplace_back();
      shard.episode_count = static_cast<int>(ComputeShardSize(group_episodes, shard_count, index));
      if (group_count > 1) shard.task = task;
    }
  }
  return shards;
}

std::map<std::string, int> CountEpisodesByTask(const SessionTable& sessions,
                                               std::span<const v1::EpisodeResult> results) {
  std::map<std::string, int> counts;
  for (const Session& session : sessions) {
    if (!session.hello.evaluates()) continue;
    for (const std::string& task : session.tasks) counts.try_emplace(task);
  }
  for (const v1::EpisodeResult& result : results) {
    if (!result.task().empty()) ++counts[result.task()];
  }
  return counts;
}

void FillMissingOutcomes(bool reports_success, std::span<v1::EpisodeResult> results) {
  std::set<std::string> reporting_tasks;
  for (const v1::EpisodeResult& result : results) {
    if (result.has_success()) reporting_tasks.insert(result.task());
  }
  for (v1::EpisodeResult& result : results) {
    if (reporting_tasks.empty() ? reports_success : reporting_tasks.contains(result.task())) {
      result.set_success(result.success());
    }
  }
}

}  // namespace daggerfleet
