#include "daggerfleet/server/coordinator/sync_scheduler.h"

#include <algorithm>
#include <utility>

#include "daggerfleet/server/config/config_queries.h"
#include "daggerfleet/server/coordinator/assignments.h"
#include "daggerfleet/server/coordinator/collection_rules.h"
#include "daggerfleet/server/coordinator/episode_seeds.h"
#include "daggerfleet/server/coordinator/gating.h"

namespace daggerfleet {

namespace {

constexpr int64_t kMaxShards = 64;

struct RoundPlan {
  int64_t label_count = 0;
  int64_t max_steps = 0;
  int64_t shard_count = 0;
};

RoundPlan PlanRound(const v1::Config& config, const store::RunState& state, double beta) {
  const v1::RunStatus& status = state.status();
  const int64_t target_labels = status.round() == 0
                                    ? config.rounds().first_labels() - status.labels()
                                    : std::max(config.rounds().labels(), state.round_labels());
  const int64_t label_count =
      std::clamp<int64_t>(target_labels, 1, ComputeRemainingBudget(config, status));
  const double steps_per_label = beta == 1 ? 1 : EstimateStepsPerLabel(config);
  const auto expected_steps =
      static_cast<int64_t>(static_cast<double>(label_count) * steps_per_label);

  // Each shard starts a new episode, so it must be long enough to reach the end of one.
  const int64_t episode_length = state.max_episode_length();
  const int64_t shard_count = episode_length == 0
                                  ? 1
                                  : std::clamp<int64_t>(expected_steps / episode_length, 1,
                                                        std::min(kMaxShards, label_count));
  // The step limit ends the round even if the gate queries too rarely to collect its labels.
  const int64_t max_steps = steps_per_label == 1
                                ? label_count
                                : std::max(2 * expected_steps, shard_count * episode_length);
  const int64_t remaining_steps = config.has_steps() ? config.steps() - status.steps() : INT64_MAX;
  return {.label_count = label_count,
          .max_steps = std::min(max_steps, remaining_steps),
          .shard_count = shard_count};
}

}  // namespace

void SyncScheduler::AdvanceCollection(CommitGroup& group) {
  store::RunState& state = run_.mutable_state();
  if (training_.is_training() || HasPendingAssignments(state, v1::Batch::TRAINING) ||
      state.has_evaluation()) {
    return;
  }
  if (run_.status().labels() > state.trained_labels() ||
      (run_.status().labels() > 0 && training_.has_label_changes())) {
    // The count is reset here and not in RecordBatch(), so it does not depend on the batch order.
    state.set_quiet_episodes(0);
    training_.StartTraining(group, /*sample_count=*/0, /*is_final_fit=*/false);
    return;
  }
  if (evaluations_.MaybeStartSelection(group)) return;
  if (auto reason = CheckQuietEpisodes(run_.config(), state)) {
    run_.ApplyEvent(lifecycle::CollectionEnded{*std::move(reason)}, group.now);
  } else if (std::ranges::any_of(sessions_, &Session::has_program_expert)) {
    StartRound(group);
  }
}

void SyncScheduler::RecordBatch(int64_t /*label_count*/, int64_t quiet_episode_count) {
  store::RunState& state = run_.mutable_state();
  // Imported demonstrations replace the first round, if it has not started.
  if (run_.status().round() == 0 && state.last_assignment_id() == 0 &&
      ComputeRound(run_.config(), run_.status().labels()) > 0) {
    run_.mutable_status().set_round(1);
  }
  state.set_quiet_episodes(state.quiet_episodes() + quiet_episode_count);
}

void SyncScheduler::StartRound(CommitGroup& group) {
  const v1::Config& config = run_.config();
  store::RunState& state = run_.mutable_state();
  UpdateQueryRateController(config, state);
  const Registry registry = run_.GetRegistry(group);
  const int64_t version = registry.GetActingVersion("latest");
  const v1::Gate gate = MakeGate(config, state, registry.GetVersionRecord(version));
  const RoundPlan plan = PlanRound(config, state, gate.beta());
  for (int64_t shard = 0; shard < plan.shard_count; ++shard) {
    v1::Assignment& assignment = AddAssignment(state, v1::Batch::TRAINING, version);
    // The seed does not use the assignment's id, because evaluations also consume ids and must not
    // affect the training episodes. The key is negated to differ from the serials of connections.
    assignment.set_first_seed(
        ComputeTrainingSeed(config.seed(), -(run_.status().round() * kMaxShards + shard)));
    assignment.set_labels(ComputeShardSize(plan.label_count, plan.shard_count, shard));
    assignment.set_steps(ComputeShardSize(plan.max_steps, plan.shard_count, shard));
    *assignment.mutable_gate() = gate;
  }
}

}  // namespace daggerfleet
