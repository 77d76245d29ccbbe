// Solves ridge regression in closed form from running statistics.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_RIDGE_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_RIDGE_H_

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "daggerfleet/server/learner/trainers/scatter_statistics.h"
#include "daggerfleet/server/learner/trainers/trainer.h"

namespace daggerfleet {

// Each member minimizes mean((w x + b - y)^2) + weight_decay / 2 * |w|^2 over its bootstrap sample,
// with x and y normalized, and without the rows that have an outlier. A fit is a single step that
// reads only the recent rows, so its cost does not grow with the dataset, unless the labels have
// different weights. A rehearsal is exact too: it counts as infinitely many standard normal rows.
class RidgeTrainer final : public Trainer {
 public:
  explicit RidgeTrainer(const TrainerContext& context)
      : Trainer(context), members_(model().member_count) {}

  int64_t GetStepCount(int64_t /*planned_step_count*/) const override { return 1; }
  StepFunction CreateStepFunction(const TrainingPlan& plan) override;

 private:
  // The statistics of rows that consist of the input vector followed by the targets.
  struct RowStatistics {
    // The rows without a masked target.
    ScatterStatistics complete;
    // For each target: the other rows in which it is not masked.
    std::map<int64_t, ScatterStatistics> partial;
    // The range of each column. Both are empty if no row was added.
    std::vector<float> lowest;
    std::vector<float> highest;
    // The labels that were omitted, because they had an outlier at the time.
    std::vector<int64_t> omitted_labels;

    void ExtendRange(std::span<const float> row);
  };
  struct Member {
    bool has_label_weights = false;
    int64_t accumulated_label_count = 0;  // A multiple of the block size.
    RowStatistics statistics;
  };
  // The rehearsed rows' fraction of the total weight, and the parameters that label them.
  struct Prior {
    double share = 0;
    std::span<const float> parameters;
  };

  void FitMember(int64_t member, const Rehearsal* rehearsal);
  // Adds `labels` as one block.
  void AccumulateLabels(int64_t member, std::span<const int64_t> labels,
                        RowStatistics& statistics) const;
  // Writes the weights and biases of the targets [first_target, end_target). The biases are NaN if
  // the system cannot be solved.
  void SolveTargets(const ScatterStatistics& statistics, int64_t first_target, int64_t end_target,
                    const Prior& prior, float* parameters) const;

  std::vector<Member> members_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_RIDGE_H_
