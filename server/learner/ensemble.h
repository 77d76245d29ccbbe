// Trains a run's ensemble on labelled rows, and exports it as policies.

#ifndef DAGGERFLEET_SERVER_LEARNER_ENSEMBLE_H_
#define DAGGERFLEET_SERVER_LEARNER_ENSEMBLE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/server/dataset/minibatch_sampler.h"
#include "daggerfleet/server/learner/model/initial_weights.h"
#include "daggerfleet/server/learner/model/network.h"
#include "daggerfleet/server/learner/trainers/rehearsal.h"
#include "daggerfleet/server/learner/trainers/trainer.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// The fields have the meaning of those in TrainingRequest.
struct FitOptions {
  int64_t sample_count = 0;
  bool is_final_fit = false;
};

struct PolicyLosses {
  double training_loss = 0;  // On a uniform sample of all labels.
  // On a sample of the held-out episodes, if there are any.
  std::optional<double> validation_loss;
  // On the same rows as comparison_loss().
  google::protobuf::RepeatedPtrField<v1::Head> head_metrics;

  // The loss by which versions are compared.
  double comparison_loss() const { return validation_loss.value_or(training_loss); }
};

// Combines the encoded labels, the network and its trainer. It does not access the store. Results
// depend only on the run's config and on the order of batches and fits, not on timing. Without
// `sync`, those of a convolutional model also depend on the number of threads.
//
// Not thread-safe. LibTorch's exceptions pass through.
class Ensemble final : public RowConsumer {
 public:
  // `run` must have a resolved config. `budget` must outlive the ensemble. If it is null, all rows
  // stay in memory.
  explicit Ensemble(store::RunDefinition run, MemoryBudget* budget = nullptr);
  Ensemble(const Ensemble&) = delete;

  // Makes training start from `weights` instead of random ones. They must be of a model with the
  // same architecture. Call it before the first Fit(), also if a checkpoint is restored.
  void SetInitialWeights(InitialWeights weights) { initial_weights_ = std::move(weights); }

  // Adds the labelled rows of a valid batch.
  void AddBatch(const v1::Batch& batch) { sampler_.AddBatch(batch); }
  void ConsumeRows(const v1::Batch& batch, std::span<const RowId> /*ids*/) override {
    AddBatch(batch);
  }
  void SetWeights(const LabelWeights& weights) override { sampler_.SetWeights(weights); }
  // Keeps the weights.
  void ClearRows() override;

  // Continues training. If the scaling has drifted far from that of the first labels, a network
  // instead restarts from new weights, and takes at least as many steps as it had taken. With
  // initial weights it never restarts.
  // Requires label_count() > 0. After an error, the ensemble must be destroyed.
  // Cancelled: `stop` was requested. Internal: training diverged.
  absl::Status Fit(const FitOptions& options, const std::stop_token& stop = {});

  // The methods below require a completed Fit().

  absl::StatusOr<Policy> ExportPolicy(int64_t version) const;
  // Runs `policy`, which may be any version of the run, on fixed samples of the labels.
  // Internal: its outputs show that it has diverged.
  absl::StatusOr<PolicyLosses> EvaluatePolicy(const Policy& policy) const;
  // Returns LibTorch's outputs for the first labels, as [members, row_count, output width], in
  // normalized units. Tests compare the exported policy with them.
  std::vector<float> ComputeMemberOutputs(int64_t row_count) const;

  // A checkpoint does not contain the rows, which must be added again after restoring it.
  store::Checkpoint SaveCheckpoint() const;
  // DataLoss: the checkpoint belongs to a different model.
  absl::Status RestoreCheckpoint(const store::Checkpoint& checkpoint);

  int64_t label_count() const { return sampler_.label_count(); }
  bool has_label_weights() const { return !sampler_.weights().is_uniform(); }
  // The number of steps that each member has taken.
  int64_t step_count() const { return step_count_; }
  const store::Scaling& scaling() const { return scaling_; }

 private:
  struct SampleResult {
    double loss;
    BatchDecisions decisions;
  };

  const ModelSpec& model() const { return network_.model(); }

  // Refits the scaling to all labels, and adapts the network to it or resets the network.
  void UpdateScaling(bool is_final_fit);
  // Sets the parameters of `network` to the initial weights, adapted to the current scaling.
  void LoadInitialWeights(Network& network) const;
  Rehearsal CreateRehearsal(const TrainingPlan& plan) const;
  // Plans and runs one fit, after which step_count() is at least `min_total_steps`.
  absl::Status Train(const FitOptions& options, int64_t min_total_steps,
                     const std::stop_token& stop);
  // Returns the number of steps that were taken before `time_limit`.
  int64_t RunSteps(const TrainingPlan& plan, absl::Duration time_limit,
                   const std::stop_token& stop);
  // `training_fraction` is as in OutputSummary.
  absl::StatusOr<SampleResult> EvaluateSample(const Policy& policy, const ReservoirSample& sample,
                                              double training_fraction) const;

  const store::RunDefinition run_;
  const int64_t core_count_;
  std::optional<InitialWeights> initial_weights_;
  Network network_;
  MinibatchSampler sampler_;
  std::unique_ptr<Trainer> trainer_;
  store::Scaling scaling_;
  // The scaling and the label count with which training last started from new weights.
  store::Scaling initial_scaling_;
  int64_t initial_label_count_ = 0;
  int64_t step_count_ = 0;
  int64_t trained_label_count_ = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_ENSEMBLE_H_
