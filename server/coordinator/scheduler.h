// The interface that decides when a collecting run gathers labels, trains and evaluates.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_SCHEDULER_H_
#define DAGGERFLEET_SERVER_COORDINATOR_SCHEDULER_H_

#include <cstdint>

#include "daggerfleet/server/coordinator/credit_allocator.h"
#include "daggerfleet/server/coordinator/evaluation_scheduler.h"
#include "daggerfleet/server/coordinator/run_context.h"
#include "daggerfleet/server/coordinator/session_table.h"
#include "daggerfleet/server/coordinator/training_controller.h"

namespace daggerfleet {

// The parts of a run that a scheduler directs. They must outlive it.
struct SchedulerDependencies {
  RunContext& run;
  const SessionTable& sessions;
  CreditAllocator& credits;
  TrainingController& training;
  EvaluationScheduler& evaluations;
};

// Implemented by AsyncScheduler and SyncScheduler. Not thread-safe.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  // Called once in each commit group while the run is collecting and not paused.
  virtual void AdvanceCollection(CommitGroup& group) = 0;
  // Updates the round and the count of quiet episodes for a batch that was just added to the run's
  // counters. `quiet_episode_count` is the result of CountQuietEpisodes().
  virtual void RecordBatch(int64_t label_count, int64_t quiet_episode_count) = 0;

  // Returns whether the worker is sent each new target of the alias that it follows, and each new
  // gate. Otherwise it gets both with its assignments.
  virtual bool ReceivesAliasUpdates(const Session& session) const = 0;
  // Returns a number that changes whenever workers that receive alias updates need a new gate.
  virtual int64_t GetGateEpoch() const = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_SCHEDULER_H_
