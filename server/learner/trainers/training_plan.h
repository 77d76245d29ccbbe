// Pure functions for the length of a fit, and for the optimizer's schedule within it.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_TRAINING_PLAN_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_TRAINING_PLAN_H_

#include <cstdint>

#include "daggerfleet/server/learner/model/optimizer.h"
#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

class Rehearsal;

// What a fit starts from, and what is requested of it.
struct FitInputs {
  int64_t label_count = 0;
  int64_t trained_label_count = 0;   // The labels that earlier fits have covered.
  int64_t completed_step_count = 0;  // Of earlier fits.
  int64_t requested_sample_count = 0;
  bool is_final_fit = false;
  bool is_convolutional = false;
  bool has_initial_weights = false;  // The run started from the weights of a policy file.
};

// One fit: the steps between two policy versions. Counts are for each member.
struct TrainingPlan {
  int64_t completed_step_count = 0;  // Of earlier fits.
  int64_t step_count = 0;
  // Labels from this index on are oversampled.
  int64_t first_new_label = 0;
  // The learning rate rises linearly over the run's first `warmup_step_count` steps.
  int64_t warmup_step_count = 0;
  // Whether the learning rate falls linearly to 0 over this fit.
  bool decays_learning_rate = false;
  // Below 1 while initial weights have few new labels.
  double learning_rate_factor = 1;
  // The weight of a Rehearsal of the initial weights, or 0 for none.
  float rehearsal_weight = 0;
  // The caller sets it if `rehearsal_weight` is positive. It must outlive the fit.
  const Rehearsal* rehearsal = nullptr;

  // Returns the number of the run's steps up to and including step `step` of this fit.
  double GetTotalStepCount(int64_t step) const {
    return static_cast<double>(completed_step_count + step + 1);
  }
};

// Plans at least `settings.samples_per_label` samples for each new label, and at least the
// requested number. The final fit draws the sum of the two.
TrainingPlan MakeTrainingPlan(const v1::Config::Learner& settings, const FitInputs& inputs);

// In the functions below, `step` is counted from 0 within the fit.

double ComputeLearningRate(const v1::Config::Learner& settings, const TrainingPlan& plan,
                           int64_t step);
// Returns OptimizerStep::average_rate.
float ComputeAverageRate(const TrainingPlan& plan, int64_t step);
OptimizerStep ComputeAdamStep(const v1::Config::Learner& settings, const TrainingPlan& plan,
                              int64_t step);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_TRAINING_PLAN_H_
