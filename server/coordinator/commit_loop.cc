#include "daggerfleet/server/coordinator/commit_loop.h"

#include <ranges>
#include <utility>

#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "absl/synchronization/notification.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/core/util/resources.h"
#include "daggerfleet/server/learner/builtin_learner.h"

namespace daggerfleet {

namespace {

// How often active runs advance when no operation arrives.
constexpr absl::Duration kTickInterval = absl::Milliseconds(50);
constexpr absl::Duration kResumeBackoff = absl::Seconds(1);
// How often an idle server looks for damage that readers have reported.
constexpr absl::Duration kIdleTickInterval = absl::Milliseconds(500);

}  // namespace

CommitLoop::CommitLoop(Store& store, MemoryBudget& memory_budget)
    : store_(store),
      runs_(store, {.create_learner =
                        [&store, &memory_budget](const store::RunDefinition& run) {
                          return std::make_unique<BuiltinLearner>(store, run, memory_budget);
                        },
                    .wake_commit_loop = [this] { WakeThread(); },
                    .reaper = reaper_,
                    .training_memory = std::make_shared<TrainingMemory>(ComputeTrainingMemoryLimit(
                        memory_budget.max_bytes, GetAvailableMemory()))}) {}

absl::StatusOr<std::unique_ptr<CommitLoop>> CommitLoop::Start(Store& store,
                                                              MemoryBudget& memory_budget) {
  std::unique_ptr<CommitLoop> loop(new CommitLoop(store, memory_budget));
  ABSL_RETURN_IF_ERROR(loop->runs_.LoadRuns(SteadyNow()));
  loop->thread_ = std::jthread(&CommitLoop::RunLoop, loop.get());
  return loop;
}

CommitLoop::~CommitLoop() {
  const absl::MutexLock lock(mu_);
  is_stopping_ = true;
}

absl::Status CommitLoop::Read(Operation operation) {
  return EnqueueAndWait(operation, OperationKind::kRead);
}

absl::Status CommitLoop::Write(Operation operation) {
  return EnqueueAndWait(operation, OperationKind::kWrite);
}

absl::Status CommitLoop::WriteDeletion(Operation operation) {
  return EnqueueAndWait(operation, OperationKind::kDeletion);
}

void CommitLoop::Post(AsyncOperation operation, DoneCallback on_done) {
  Enqueue({.run = std::move(operation), .on_done = std::move(on_done)});
}

absl::Status CommitLoop::EnqueueAndWait(Operation operation, OperationKind kind) {
  absl::Status status;
  absl::Notification done;
  Enqueue({.run = [&](RunManager& runs, CommitGroup& group) { status = operation(runs, group); },
           .on_done =
               [&](const absl::Status& commit_status) {
                 if (!commit_status.ok()) status = commit_status;
                 done.Notify();
               },
           .kind = kind});
  done.WaitForNotification();
  return status;
}

void CommitLoop::Enqueue(QueuedOperation operation) {
  const absl::MutexLock lock(mu_);
  queue_.push_back(std::move(operation));
  has_work_ = true;
}

void CommitLoop::WakeThread() {
  const absl::MutexLock lock(mu_);
  has_work_ = true;
}

void CommitLoop::RunLoop() {
  const auto should_wake = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return has_work_ || is_stopping_;
  };
  for (bool is_stopping = false; !is_stopping;) {
    std::vector<QueuedOperation> operations;
    {
      const absl::Duration timeout =
          runs_.HasActiveRun() || !write_error_.ok() ? kTickInterval : kIdleTickInterval;
      const absl::MutexLock lock(mu_);
      mu_.AwaitWithTimeout(absl::Condition(&should_wake), timeout);
      has_work_ = false;
      is_stopping = is_stopping_;
      operations.swap(queue_);
    }
    const absl::Time now = SteadyNow();
    const bool is_writable = EnsureWritable(now);
    damaged_keys_.append_range(store_.TakeDamagedKeys());
    // This precedes the reads, so that a caller that has met damage sees it in the run's status.
    if (is_writable && !damaged_keys_.empty()) CommitWrites({}, now, /*is_stopping=*/false);

    std::vector<QueuedOperation> writes;
    for (QueuedOperation& operation : operations) {
      if (operation.kind == OperationKind::kRead) {
        ExecuteRead(operation, now);
      } else if (write_error_.ok() || operation.kind == OperationKind::kDeletion) {
        writes.push_back(std::move(operation));
      } else {
        operation.on_done(write_error_);
      }
    }
    if (write_error_.ok() || !writes.empty()) CommitWrites(writes, now, is_stopping);
  }
}

void CommitLoop::ExecuteRead(QueuedOperation& operation, absl::Time now) {
  CommitGroup group(store_, now);
  operation.run(runs_, group);
  runs_.TakeLastAccessedRunId();
  operation.on_done(group.transaction.Commit());  // It writes nothing, and reports read errors.
}

void CommitLoop::CommitWrites(std::span<QueuedOperation> operations, absl::Time now,
                              bool is_stopping) {
  CommitGroup group(store_, now);
  // A quarantine recounts the committed records, so it must precede other changes.
  if (!damaged_keys_.empty()) runs_.QuarantineRecords(group, damaged_keys_);
  std::vector<std::string> run_ids;
  for (QueuedOperation& operation : operations) {
    operation.run(runs_, group);
    group.EndPart(run_ids.emplace_back(runs_.TakeLastAccessedRunId()));
    if (operation.kind == OperationKind::kDeletion) group.transaction.AllowReservedSpace();
  }
  runs_.AdvanceRuns(group);
  if (is_stopping) runs_.SaveCheckpoints(group);
  group.EndPart(/*run_id=*/"");
  const absl::Status status = group.Commit();
  if (status.ok()) damaged_keys_.clear();
  ReloadUncommittedRuns(group, status);

  for (const auto& [operation, run_id] : std::views::zip(operations, run_ids)) {
    const auto read_error = group.read_errors().find(run_id);
    operation.on_done(read_error == group.read_errors().end() ? status : read_error->second);
  }
}

void CommitLoop::ReloadUncommittedRuns(const CommitGroup& group, const absl::Status& status) {
  if (!status.ok()) {
    write_error_ = status;
    LogEvent(kError, "writes_refused", {{"reason", status.message()}});
    next_resume_time_ = group.now + kResumeBackoff;
    runs_.UnloadRuns(status);
    if (const absl::Status load_status = runs_.LoadRuns(group.now); !load_status.ok()) {
      LOG(QFATAL) << load_status.message();
    }
  }
  for (const auto& [run_id, error] : group.read_errors()) {
    if (!run_id.empty()) runs_.ReloadFailedRun(run_id, error, group.now);
  }
  runs_.TakeLastAccessedRunId();
}

bool CommitLoop::EnsureWritable(absl::Time now) {
  // Tokens and imports are written outside this loop, so the store may have failed without
  // `write_error_`.
  if ((!write_error_.ok() || !store_.commit_stats().writable) && now >= next_resume_time_) {
    next_resume_time_ = now + kResumeBackoff;
    const absl::Status previous_error = std::exchange(write_error_, store_.ResumeWrites());
    if (previous_error.ok() && !write_error_.ok()) {
      LogEvent(kError, "writes_refused", {{"reason", write_error_.message()}});
    }
    if (write_error_.ok()) LogEvent(kInfo, "writes_resumed");
  }
  return write_error_.ok();
}

}  // namespace daggerfleet
