// The default scheduler.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_ASYNC_SCHEDULER_H_
#define DAGGERFLEET_SERVER_COORDINATOR_ASYNC_SCHEDULER_H_

#include <cstdint>

#include "daggerfleet/server/coordinator/scheduler.h"

namespace daggerfleet {

// Collection, training and evaluation overlap. Credits keep the workers within the label budget,
// and at most `rounds.staleness` rounds ahead of the learner.
class AsyncScheduler final : public Scheduler {
 public:
  static constexpr bool kIsReproducible = false;

  explicit AsyncScheduler(const SchedulerDependencies& dependencies)
      : run_(dependencies.run),
        credits_(dependencies.credits),
        training_(dependencies.training),
        evaluations_(dependencies.evaluations) {}

  void AdvanceCollection(CommitGroup& group) override;
  void RecordBatch(int64_t label_count, int64_t quiet_episode_count) override;
  bool ReceivesAliasUpdates(const Session& /*session*/) const override { return true; }
  int64_t GetGateEpoch() const override { return run_.status().round() + query_rate_updates_; }

 private:
  void MaybeStartTraining(CommitGroup& group, bool has_blocked_worker);

  RunContext& run_;
  CreditAllocator& credits_;
  TrainingController& training_;
  EvaluationScheduler& evaluations_;
  int64_t query_rate_updates_ = 0;  // Since the run was loaded.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_ASYNC_SCHEDULER_H_
