// The learner that trains a run's model inside the server.

#ifndef DAGGERFLEET_SERVER_LEARNER_BUILTIN_LEARNER_H_
#define DAGGERFLEET_SERVER_LEARNER_BUILTIN_LEARNER_H_

#include <cstdint>
#include <optional>
#include <stop_token>

#include "absl/status/statusor.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/server/dataset/dataset.h"
#include "daggerfleet/server/dataset/threshold_estimator.h"
#include "daggerfleet/server/learner/ensemble.h"
#include "daggerfleet/server/learner/learner.h"

namespace daggerfleet {

// Each Train() call reads the new batches from the store, continues training, exports a policy,
// evaluates it, compares it with the best version, and estimates its thresholds. The first call
// also restores the run's stored checkpoint. If that is damaged, training starts over.
class BuiltinLearner final : public Learner {
 public:
  // `store` and `budget` must outlive the learner. `run` must have a resolved config.
  BuiltinLearner(const Store& store, store::RunDefinition run, MemoryBudget& budget);

  // In addition to the errors of the interface:
  // InvalidArgument: the run's device is not available on this server.
  // DataLoss: the run's initial policy is damaged.
  absl::StatusOr<TrainingResult> Train(const TrainingRequest& request,
                                       const std::stop_token& stop) override;

 private:
  // Creates `ensemble_` and `dataset_`, and loads the initial weights and the checkpoint.
  absl::Status Initialize();
  // Does nothing if the run has no checkpoint. DataLoss: it is damaged.
  absl::Status RestoreCheckpoint();
  // Returns whether a version with `losses` may replace `best_version`.
  absl::StatusOr<bool> IsBestCandidate(const PolicyLosses& losses, int64_t best_version);

  const Store& store_;
  const store::RunDefinition run_;
  MemoryBudget& budget_;
  ThresholdEstimator threshold_estimator_;
  std::optional<Ensemble> ensemble_;
  std::optional<Dataset> dataset_;  // Feeds `ensemble_`.
  // Cached, so that a comparison rarely has to load a policy from the store.
  std::optional<Policy> latest_policy_;
  std::optional<Policy> best_policy_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_BUILTIN_LEARNER_H_
