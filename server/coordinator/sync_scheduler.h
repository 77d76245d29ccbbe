// The scheduler for `sync: true`.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_SYNC_SCHEDULER_H_
#define DAGGERFLEET_SERVER_COORDINATOR_SYNC_SCHEDULER_H_

#include <cstdint>

#include "daggerfleet/server/coordinator/scheduler.h"

namespace daggerfleet {

// Collects a round, trains, evaluates, and only then starts the next round. A round is split into
// assignments that do not depend on the workers, so the run's results depend only on its seed.
class SyncScheduler final : public Scheduler {
 public:
  static constexpr bool kIsReproducible = true;

  explicit SyncScheduler(const SchedulerDependencies& dependencies)
      : run_(dependencies.run),
        sessions_(dependencies.sessions),
        training_(dependencies.training),
        evaluations_(dependencies.evaluations) {}

  void AdvanceCollection(CommitGroup& group) override;
  void RecordBatch(int64_t label_count, int64_t quiet_episode_count) override;
  bool ReceivesAliasUpdates(const Session& session) const override {
    return !session.has_program_expert();
  }
  int64_t GetGateEpoch() const override { return run_.status().round(); }

 private:
  void StartRound(CommitGroup& group);

  RunContext& run_;
  const SessionTable& sessions_;
  TrainingController& training_;
  EvaluationScheduler& evaluations_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_SYNC_SCHEDULER_H_
