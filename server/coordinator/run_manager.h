// The runs of a server, by name.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_RUN_MANAGER_H_
#define DAGGERFLEET_SERVER_COORDINATOR_RUN_MANAGER_H_

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/server/coordinator/run.h"

namespace daggerfleet {

// Only the commit thread uses it. A `Run*` is valid until the end of the current CommitGroup.
class RunManager {
 public:
  // Decides whether the caller may create the run `name`, or attach to it if it is not new.
  using CreatePermissionCheck = absl::FunctionRef<absl::Status(std::string_view name, bool is_new)>;

  // `store` must outlive the manager.
  RunManager(Store& store, RunDependencies dependencies)
      : store_(store), dependencies_(std::move(dependencies)) {}

  TrainingMemory& training_memory() const { return *dependencies_.training_memory; }

  // A run whose state is unreadable is listed as failed, and can only be deleted. One whose
  // definition is unreadable is logged and skipped.
  absl::Status LoadRuns(absl::Time now);
  // For a run whose changes were dropped because of the read error `error`: closes its connections,
  // and loads it from the store again, as a failed run.
  void ReloadFailedRun(std::string_view run_id, const absl::Status& error, absl::Time now);
  // Removes every run from memory, and closes its connections with `reason`.
  void UnloadRuns(const absl::Status& reason);

  // With `request.exist_ok`, returns an existing run that has the same config and spaces.
  // InvalidArgument: the config or the spaces are invalid. AlreadyExists: the name is taken.
  // ResourceExhausted: the server has kMaxRuns runs.
  absl::StatusOr<Run*> CreateRun(CommitGroup& group, const v1::CreateRunRequest& request,
                                 CreatePermissionCheck check_permission);
  // Settings that equal the user's earlier ones change nothing.
  // InvalidArgument: a setting is invalid. FailedPrecondition: as for Run::UpdateSettings().
  absl::StatusOr<Run*> UpdateRun(CommitGroup& group, const v1::UpdateRunRequest& request);
  // Makes `model` the source of the model keys that the run's user has not set.
  absl::StatusOr<Run*> SetInitialModel(CommitGroup& group, const v1::RunRequest& request,
                                       const v1::Config::Model& model);
  // Returns a new run with the source's settings and dataset, but none of its versions. The errors
  // are those of FindRun() and CreateRun().
  absl::StatusOr<Run*> ForkRun(CommitGroup& group, const v1::ForkRunRequest& request);
  // DataLoss: the run's state is unreadable.
  // NotFound: no run has the name, or `request.id` is set and differs. The message lists other runs
  // only if `token_scope`, the one run to which the caller's token is restricted, is empty.
  absl::StatusOr<Run*> FindRun(const v1::RunRequest& request, std::string_view token_scope = {});
  absl::Status DeleteRun(CommitGroup& group, const v1::RunRequest& request);
  // Omits the runs' spaces.
  v1::ListRunsResponse ListRuns() const;

  // Returns the id of the run that a method has accessed since the last call, or an empty string.
  std::string TakeLastAccessedRunId() { return std::exchange(last_accessed_run_id_, {}); }

  // Quarantines the batches of `damaged_keys` in every run that has them. It ignores other keys.
  void QuarantineRecords(CommitGroup& group, std::span<const std::string> damaged_keys);
  // Advances the active runs, and those that FindRun() has returned since the last call.
  void AdvanceRuns(CommitGroup& group);
  void SaveCheckpoints(CommitGroup& group);
  bool HasActiveRun() const;

 private:
  void LoadRun(store::RunDefinition definition, absl::Time now);
  // Like FindRun(), but also returns a run whose state is unreadable.
  absl::StatusOr<Run*> LookUpRun(const v1::RunRequest& request, std::string_view token_scope);
  // Stores a run with a new id, unless the name is taken or the server cannot hold it.
  absl::StatusOr<Run*> StoreNewRun(CommitGroup& group, store::RunDefinition definition,
                                   store::RunState state);
  bool IsUnreadable(const Run& run) const {
    return unreadable_run_ids_.contains(run.definition().id());
  }
  Run& AddRun(store::RunDefinition definition, store::RunState state, absl::Time now);

  Store& store_;
  const RunDependencies dependencies_;
  std::map<std::string, std::unique_ptr<Run>, std::less<>> runs_by_name_;
  absl::flat_hash_set<const Run*> accessed_runs_;
  absl::flat_hash_set<std::string>
      unreadable_run_ids_;  // Their stored states are never overwritten.
  std::string last_accessed_run_id_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_RUN_MANAGER_H_
