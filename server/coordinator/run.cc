#include "daggerfleet/server/coordinator/run.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/config/config_queries.h"
#include "daggerfleet/server/coordinator/assignments.h"
#include "daggerfleet/server/coordinator/async_scheduler.h"
#include "daggerfleet/server/coordinator/collection_rules.h"
#include "daggerfleet/server/coordinator/episode_reports.h"
#include "daggerfleet/server/coordinator/run_update.h"
#include "daggerfleet/server/coordinator/sync_scheduler.h"
#include "daggerfleet/server/store/segments.h"

namespace daggerfleet {

namespace {

// A longer gap between two calls of Advance() means that the server was stalled or the run idle.
constexpr double kMaxSecondsPerAdvance = 1;

bool IsReproducible(const v1::Config& config) {
  return config.sync() ? SyncScheduler::kIsReproducible : AsyncScheduler::kIsReproducible;
}

std::unique_ptr<Scheduler> CreateScheduler(const SchedulerDependencies& dependencies) {
  if (dependencies.run.config().sync()) return std::make_unique<SyncScheduler>(dependencies);
  return std::make_unique<AsyncScheduler>(dependencies);
}

}  // namespace

Run::Pipeline::Pipeline(Run& run, absl::Time now)
    : training(TrainingController::Create(run.context_, run.dependencies_,
                                          IsReproducible(run.context_.config()), now)),
      scheduler(CreateScheduler(
          {run.context_, run.sessions_, run.credits_, *training, run.evaluations_})),
      ingest(run.context_, run.credits_, *training, run.evaluations_, *scheduler),
      session_manager(run.context_, run.sessions_, run.credits_, ingest, *scheduler,
                      run.policy_files_) {}

Run::Run(const RunDependencies& dependencies, store::RunDefinition definition,
         store::RunState state, absl::Time now)
    : dependencies_(dependencies),
      context_(std::move(definition), std::move(state), now),
      credits_(sessions_),
      policy_files_(context_),
      evaluations_(context_, sessions_, policy_files_, now),
      pipeline_(std::make_unique<Pipeline>(*this, now)),
      batch_preparer_(std::make_shared<BatchPreparer>(context_.definition().spaces())),
      status_broadcaster_(std::make_shared<StatusBroadcaster>()),
      last_advance_time_(now) {
  credits_.OrphanCredits(context_.state().outstanding_credits(), now);
  credits_.reservations().LoadFromState(context_.state(), context_.config(), now);
  status_broadcaster_->SetStatus(GetStatus());
}

v1::Run Run::Describe() const {
  v1::Run run;
  run.set_id(context_.id());
  *run.mutable_config() = context_.config();
  *run.mutable_spaces() = definition().spaces();
  *run.mutable_status() = GetStatus();
  *run.mutable_retractions() = context_.state().retractions();
  return run;
}

v1::RunStatus Run::GetStatus() const {
  v1::RunStatus status = context_.status();
  status.set_seconds(context_.elapsed_seconds());
  status.set_workers(static_cast<int32_t>(sessions_.size()));
  status.set_worker_error(pipeline_->session_manager.GetNewestLoadError());
  status.set_beta(ComputeCurrentBeta(context_.config(), context_.state()));
  if (status.waiting_reason().empty()) status.set_waiting_reason(DescribeBlockedCollection());
  return status;
}

absl::Status Run::ApplyControlAction(v1::ControlRunRequest::Action action, absl::Time now) {
  switch (action) {
    case v1::ControlRunRequest::PAUSE:
      if (!IsActive()) {
        return absl::FailedPreconditionError(
            absl::StrFormat("run '%s' has ended, and cannot be paused", context_.config().name()));
      }
      context_.ApplyEvent(lifecycle::PauseChanged{.is_paused = true}, now);
      return absl::OkStatus();
    case v1::ControlRunRequest::RESUME:
      context_.ApplyEvent(lifecycle::PauseChanged{.is_paused = false}, now);
      context_.ApplyEvent(lifecycle::RetryRequested{}, now);
      return absl::OkStatus();
    case v1::ControlRunRequest::FINISH:
      context_.ApplyEvent(lifecycle::PauseChanged{.is_paused = false}, now);
      context_.ApplyEvent(lifecycle::CollectionEnded{"a client requested the run to finish"}, now);
      return absl::OkStatus();
    default:
      return InvalidArgument("action: expected PAUSE, RESUME or FINISH, got %d",
                             static_cast<int>(action));
  }
}

absl::Status Run::UpdateSettings(CommitGroup& group, const SettingsUpdate& update) {
  store::RunState& state = context_.mutable_state();
  const v1::RunStatus status = GetStatus();
  ABSL_RETURN_IF_ERROR(CheckUpdateIsSafe(update, state, status));
  const Registry registry = GetRegistry(group);
  const UpdatePlan plan = PlanUpdate(
      update, status, registry.GetVersionRecord(registry.GetIncumbentVersion()).reaches_target());
  const bool was_sync = context_.config().sync();
  const bool had_label_changes = training().has_label_changes() && !state.consolidated();

  if (plan.changes.weights) training().ResetTraining(group);
  training().SaveCheckpoint(group);
  training().ReleaseLearner();
  context_.SetDefinition(group, update.definition);
  // Callbacks of this group may refer to the old parts.
  group.RunAfterCommit(
      [retired = std::exchange(pipeline_, std::make_unique<Pipeline>(*this, group.now))] {});

  const v1::Config& config = context_.config();
  context_.ApplyEvent(plan.event, group.now);
  const bool has_reopened =
      status.phase() != v1::RunStatus::COLLECTING && plan.event.reopens_collection;
  // Workers have abandoned these assignments, and repeating one would repeat its expert calls.
  if (has_reopened || was_sync != config.sync()) CancelTrainingAssignments(state);
  if (has_reopened) state.clear_quiet_episodes();
  if (plan.changes.gate) state.clear_query_rate();
  if (config.has_max_episode_steps()) {
    state.set_max_episode_length(
        std::min<int64_t>(state.max_episode_length(), config.max_episode_steps()));
  }
  RealignRound();
  if (plan.needs_version || had_label_changes) training().HandleLabelChange(group.now);
  evaluations_.HandleSettingChanges(group, plan.changes);
  if (plan.changes.stopping) session_manager().RevokeExcessCredits(group);
  session_manager().InvalidateGates();
  return absl::OkStatus();
}

void Run::ShareDataset(CommitGroup& group, Run& fork) {
  ForkDataset(group.transaction, context_.id(), context_.mutable_state(), fork.context_.id(),
              fork.context_.mutable_state());
  fork.RealignRound();
}

void Run::Fail(std::string reason, absl::Time now) {
  context_.ApplyEvent(lifecycle::TrainingFailed{std::move(reason)}, now);
  status_broadcaster_->SetStatus(GetStatus());
}

void Run::Advance(CommitGroup& group) {
  UpdateElapsedTime(group.now);
  training().PollTraining(group);
  session_manager().EvictExpiredSessions(group);
  evaluations_.PollEvaluation(group);
  if (auto reason =
          CheckBudgets(context_.config(), context_.status(), context_.elapsed_seconds())) {
    context_.ApplyEvent(lifecycle::CollectionEnded{*std::move(reason)}, group.now);
  }
  // Workers must receive a new version before the credits that its publication allows.
  session_manager().SendWorkerUpdates(group);

  if (!context_.status().paused()) {
    // Each step can enter the next phase, so a run may pass through several in one group.
    if (context_.phase() == v1::RunStatus::COLLECTING)
      pipeline_->scheduler->AdvanceCollection(group);
    if (context_.phase() == v1::RunStatus::CONSOLIDATING) AdvanceConsolidation(group);
    if (context_.phase() == v1::RunStatus::EVALUATING) evaluations_.AdvanceFinalEvaluations(group);
    DispatchAssignments(group, context_.state(), sessions_, [&](int64_t version) {
      return policy_files_.GetPolicyFile(group, version);
    });
  }
  session_manager().SendWorkerUpdates(group);
  if (!IsActive()) training().ReleaseLearner();

  context_.mutable_state().set_outstanding_credits(credits_.CountOutstandingCredits(group.now));
  credits_.reservations().SaveToState(context_.mutable_state());
  context_.WriteStateIfChanged(group);
  group.RunAfterCommit([broadcaster = status_broadcaster_, status = GetStatus()] {
    broadcaster->SetStatus(status);
  });
}

void Run::Close(const absl::Status& reason) {
  session_manager().CloseSessions(reason);
  status_broadcaster_->SetStatus(reason);
}

void Run::RealignRound() {
  context_.mutable_state().set_round_offset(
      ComputeRoundOffset(context_.config(), context_.status()));
  pipeline_->scheduler->RecordBatch(/*label_count=*/0, /*quiet_episode_count=*/0);
}

std::string Run::DescribeBlockedCollection() const {
  if (context_.phase() != v1::RunStatus::COLLECTING) return "";
  const int64_t reserved_labels = credits_.reservations().CountDisconnectedLabels();
  if (reserved_labels > 0 &&
      reserved_labels >= ComputeRemainingBudget(context_.config(), context_.status())) {
    return absl::StrFormat(
        "the remaining labels are reserved for disconnected supervisors, until they reconnect or "
        "rounds.lease_seconds (%g) has passed",
        context_.config().rounds().lease_seconds());
  }
  const v1::Config& config = context_.config();
  if (HasTarget(config) && !HasBudget(config) && !sessions_.empty() &&
      sessions_.evaluator_count() == 0) {
    return "only the target can end this run, but no connected worker runs evaluation episodes";
  }
  return DescribeUnlabelledFailures(context_.state()).value_or("");
}

void Run::UpdateElapsedTime(absl::Time now) {
  const absl::Duration interval = now - std::exchange(last_advance_time_, now);
  if (IsActive() && !context_.status().paused() &&
      (training().is_training() || !sessions_.empty())) {
    context_.AddElapsedSeconds(std::min(absl::ToDoubleSeconds(interval), kMaxSecondsPerAdvance));
  }
}

void Run::AdvanceConsolidation(CommitGroup& group) {
  const int64_t label_count = context_.status().labels();
  const lifecycle::ConsolidationProgress progress{
      .has_labels = label_count > 0,
      .has_pending_labels = credits_.CountOutstandingCredits(group.now) > 0 ||
                            HasPendingAssignments(context_.state(), v1::Batch::TRAINING),
      .is_training = training().is_training(),
      .has_final_fit = context_.state().consolidated()};
  context_.ApplyEvent(progress, group.now);
  if (lifecycle::ShouldStartFinalFit(context_.GetLifecycleState(), progress, group.now)) {
    const double sample_count =
        context_.config().learner().final_samples_per_label() * static_cast<double>(label_count);
    training().StartTraining(group, static_cast<int64_t>(sample_count), /*is_final_fit=*/true);
  }
}

}  // namespace daggerfleet
