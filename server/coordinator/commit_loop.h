// The commit thread, which owns every run.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_COMMIT_LOOP_H_
#define DAGGERFLEET_SERVER_COORDINATOR_COMMIT_LOOP_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/coordinator/clock.h"
#include "daggerfleet/server/coordinator/commit_group.h"
#include "daggerfleet/server/coordinator/run_manager.h"
#include "daggerfleet/server/dataset/memory_budget.h"

namespace daggerfleet {

// Implements group commit. Each iteration applies all queued operations, advances the runs and
// makes one synced write, so that all streams share the cost of the sync. Callers and workers are
// answered only after that write. Operations run on the commit thread and delay every ack, so
// callers do expensive work before they submit one. Thread-safe.
class CommitLoop {
 public:
  using Operation = absl::FunctionRef<absl::Status(RunManager&, CommitGroup&)>;
  using AsyncOperation = absl::AnyInvocable<void(RunManager&, CommitGroup&)>;
  using DoneCallback = absl::AnyInvocable<void(const absl::Status&)>;

  // Resumes the runs in `store`. Both arguments must outlive the loop.
  static absl::StatusOr<std::unique_ptr<CommitLoop>> Start(Store& store,
                                                           MemoryBudget& memory_budget);
  // Commits the queued operations, saves checkpoints and joins all threads. No call may be in
  // progress.
  ~CommitLoop();

  // Runs `operation`, which must change nothing, on committed state and returns its status. It also
  // works while the store rejects writes.
  absl::Status Read(Operation operation);
  // Runs `operation`, and returns once its changes are durable. An operation that fails must change
  // nothing. Unavailable: the store rejects writes, and the operation had no effect.
  // DataLoss: a record of the operation's run is unreadable, and the operation had no effect.
  absl::Status Write(Operation operation);
  // Like Write(), for an operation that frees disk space. It also runs while the disk is full.
  absl::Status WriteDeletion(Operation operation);
  // Like Write(), but returns immediately. Operations run in the order in which they are posted.
  // `on_done` runs on the commit thread with the commit's status, even if `operation` was skipped.
  void Post(AsyncOperation operation, DoneCallback on_done) ABSL_LOCKS_EXCLUDED(mu_);

 private:
  enum class OperationKind : uint8_t { kRead, kWrite, kDeletion };
  struct QueuedOperation {
    AsyncOperation run;
    DoneCallback on_done;
    OperationKind kind = OperationKind::kWrite;
  };

  CommitLoop(Store& store, MemoryBudget& memory_budget);
  absl::Status EnqueueAndWait(Operation operation, OperationKind kind);
  void Enqueue(QueuedOperation operation) ABSL_LOCKS_EXCLUDED(mu_);
  void WakeThread() ABSL_LOCKS_EXCLUDED(mu_);
  void RunLoop() ABSL_LOCKS_EXCLUDED(mu_);
  void ExecuteRead(QueuedOperation& operation, absl::Time now);
  // Runs and answers `operations`. While the store rejects writes, they must be deletions.
  void CommitWrites(std::span<QueuedOperation> operations, absl::Time now, bool is_stopping);
  // Makes the runs in memory agree with the store again, after `group` was committed with `status`.
  void ReloadUncommittedRuns(const CommitGroup& group, const absl::Status& status);
  // Returns whether the store accepts writes. After an error, it periodically tries to resume them.
  bool EnsureWritable(absl::Time now);

  Store& store_;
  absl::Mutex mu_;
  std::vector<QueuedOperation> queue_ ABSL_GUARDED_BY(mu_);
  bool has_work_ ABSL_GUARDED_BY(mu_) = true;
  bool is_stopping_ ABSL_GUARDED_BY(mu_) = false;
  // Declared after `mu_`, which trainer threads use until they are joined.
  ThreadReaper reaper_;

  // Only the commit thread uses these.
  RunManager runs_;
  std::vector<std::string> damaged_keys_;  // Their quarantine is not durable yet.
  absl::Status write_error_;
  absl::Time next_resume_time_ = absl::InfinitePast();

  std::jthread thread_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_COMMIT_LOOP_H_
