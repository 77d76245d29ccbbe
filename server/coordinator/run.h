// One run: the object that owns and connects its parts.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_RUN_H_
#define DAGGERFLEET_SERVER_COORDINATOR_RUN_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/server/config/run_definition.h"
#include "daggerfleet/server/coordinator/session_manager.h"
#include "daggerfleet/server/coordinator/status_broadcaster.h"
#include "daggerfleet/server/store/batches.h"

namespace daggerfleet {

// Only the commit thread uses a Run. Its memory is ahead of the store until a CommitGroup is
// committed, so after a failed commit it must be destroyed and loaded again. A group that changes a
// run must call Advance() after all of its other calls.
class Run {
 public:
  // `dependencies` must outlive the run.
  Run(const RunDependencies& dependencies, store::RunDefinition definition, store::RunState state,
      absl::Time now);

  const store::RunDefinition& definition() const { return context_.definition(); }
  const store::RunState& state() const { return context_.state(); }
  v1::Run Describe() const;
  v1::RunStatus GetStatus() const;
  DatasetSnapshot GetDatasetSnapshot() const { return MakeDatasetSnapshot(context_.state()); }
  // Returns whether time alone can change the run, which then needs regular calls of Advance().
  bool IsActive() const { return lifecycle::IsActive(context_.phase()); }

  // These two objects are thread-safe, and may outlive the run.
  const std::shared_ptr<StatusBroadcaster>& status_broadcaster() const {
    return status_broadcaster_;
  }
  const std::shared_ptr<const BatchPreparer>& batch_preparer() const { return batch_preparer_; }

  // The parts that RPC handlers call directly. Their headers give the contracts. UpdateSettings()
  // invalidates the references.
  SessionManager& session_manager() { return pipeline_->session_manager; }
  Ingest& ingest() { return pipeline_->ingest; }
  TrainingController& training() { return *pipeline_->training; }
  PolicyFileCache& policy_files() { return policy_files_; }
  Registry GetRegistry(CommitGroup& group) { return context_.GetRegistry(group); }
  void ListWorkers(absl::Time now, v1::Fleet& fleet) const {
    pipeline_->session_manager.ListWorkers(now, fleet);
  }
  absl::Status RequestTelemetry(std::string_view worker_id) const {
    return pipeline_->session_manager.RequestTelemetry(worker_id);
  }

  // InvalidArgument: `action` is unknown. FailedPrecondition: PAUSE after the run has ended.
  absl::Status ApplyControlAction(v1::ControlRunRequest::Action action, absl::Time now);
  // Applies and stores new settings. Workers stay connected, and keep their credits unless these
  // exceed a lowered budget. FailedPrecondition: as for CheckUpdateIsSafe(), and nothing was
  // changed.
  absl::Status UpdateSettings(CommitGroup& group, const SettingsUpdate& update);
  // Gives `fork`, a new run that was constructed from MakeForkState(), this run's dataset.
  void ShareDataset(CommitGroup& group, Run& fork);
  void Fail(std::string reason, absl::Time now);
  // Reacts to the group's events and to its time, and adds the run's state to its transaction.
  void Advance(CommitGroup& group);
  // Immediately tells workers and status readers why the run is about to be destroyed.
  void Close(const absl::Status& reason);

 private:
  // The parts whose implementation the config selects, and those that refer to them.
  struct Pipeline {
    Pipeline(Run& run, absl::Time now);

    const std::unique_ptr<TrainingController> training;
    const std::unique_ptr<Scheduler> scheduler;
    Ingest ingest;
    SessionManager session_manager;
  };

  // Makes the run's round continue under a new config.
  void RealignRound();
  std::string DescribeBlockedCollection() const;
  void UpdateElapsedTime(absl::Time now);
  void AdvanceConsolidation(CommitGroup& group);

  // Each part may refer to those above it.
  const RunDependencies& dependencies_;
  RunContext context_;
  SessionTable sessions_;
  CreditAllocator credits_;
  PolicyFileCache policy_files_;
  EvaluationScheduler evaluations_;
  std::unique_ptr<Pipeline> pipeline_;  // Replaced when the settings change.

  const std::shared_ptr<const BatchPreparer> batch_preparer_;
  const std::shared_ptr<StatusBroadcaster> status_broadcaster_;
  absl::Time last_advance_time_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_RUN_H_
