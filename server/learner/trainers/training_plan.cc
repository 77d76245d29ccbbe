#include "daggerfleet/server/learner/trainers/training_plan.h"

#include <algorithm>
#include <cmath>

namespace daggerfleet {
namespace {

// The published weights average about this many recent steps. That removes the noise of a high
// learning rate without lowering the rate.
constexpr double kAveragedStepCount = 20;
// The minimum length of the final fit, however few labels there are.
constexpr int64_t kMinFinalSteps = 400;
constexpr int64_t kMinFinalConvolutionalSteps = 100;
// Without a warmup, the first steps can permanently deactivate whole feature maps, or disturb
// initial weights.
constexpr int64_t kWarmupSteps = 30;
// Initial weights are fine-tuned until the run has this many labels of its own.
constexpr double kFineTuningLabelCount = 8192;
// The learning rate grows in proportion to the labels, up to this many.
constexpr double kFullLearningRateLabelCount = 2048;
// At this many labels, the rehearsal has a quarter of their weight. Even a small weight protects
// the states without labels, where no other loss opposes it.
constexpr double kRehearsalLabelScale = 256;
// At its low learning rate, a dense network needs a longer final fit to satisfy both losses.
constexpr double kMinFinalFineTuningSteps = 2000;

void ApplyFineTuning(const FitInputs& inputs, TrainingPlan& plan) {
  plan.warmup_step_count = kWarmupSteps;
  const auto label_count = static_cast<double>(inputs.label_count);
  if (label_count >= kFineTuningLabelCount) return;
  // Fewer labels are usually one short trajectory. Fitting them exactly harms the states around it
  // more than it helps, so the initial weights count for much more.
  const double confidence = std::min(1.0, label_count / kRehearsalLabelScale);
  plan.learning_rate_factor = confidence * std::min(1.0, label_count / kFullLearningRateLabelCount);
  plan.rehearsal_weight =
      static_cast<float>(std::pow(confidence * (1 + label_count / kRehearsalLabelScale), -2));
  if (inputs.is_final_fit && !inputs.is_convolutional) {
    plan.step_count =
        std::max(plan.step_count, static_cast<int64_t>(confidence * kMinFinalFineTuningSteps));
  }
}

}  // namespace

TrainingPlan MakeTrainingPlan(const v1::Config::Learner& settings, const FitInputs& inputs) {
  const double new_label_samples =
      settings.samples_per_label() *
      static_cast<double>(inputs.label_count - inputs.trained_label_count);
  const auto requested_samples = static_cast<double>(inputs.requested_sample_count);
  const double sample_count = inputs.is_final_fit ? new_label_samples + requested_samples
                                                  : std::max(new_label_samples, requested_samples);
  const int64_t min_final_steps =
      inputs.is_convolutional ? kMinFinalConvolutionalSteps : kMinFinalSteps;
  TrainingPlan plan{
      .completed_step_count = inputs.completed_step_count,
      .step_count = std::max(static_cast<int64_t>(std::ceil(sample_count / settings.batch_size())),
                             inputs.is_final_fit ? min_final_steps : 1),
      .first_new_label = inputs.is_final_fit ? inputs.label_count : inputs.trained_label_count,
      .warmup_step_count = inputs.is_convolutional ? kWarmupSteps : 0,
      .decays_learning_rate = inputs.is_final_fit};
  if (inputs.has_initial_weights) ApplyFineTuning(inputs, plan);
  return plan;
}

double ComputeLearningRate(const v1::Config::Learner& settings, const TrainingPlan& plan,
                           int64_t step) {
  const double decayed_fraction =
      plan.decays_learning_rate ? static_cast<double>(step) / static_cast<double>(plan.step_count)
                                : 0;
  const double warmup_factor = plan.warmup_step_count == 0
                                   ? 1
                                   : std::min(1.0, plan.GetTotalStepCount(step) /
                                                       static_cast<double>(plan.warmup_step_count));
  return settings.learning_rate() * plan.learning_rate_factor * (1 - decayed_fraction) *
         warmup_factor;
}

float ComputeAverageRate(const TrainingPlan& plan, int64_t step) {
  // The rate starts at 1, so that the random initial weights are not part of the average.
  return static_cast<float>(
      std::max(1 / kAveragedStepCount, 4 / (plan.GetTotalStepCount(step) + 3)));
}

OptimizerStep ComputeAdamStep(const v1::Config::Learner& settings, const TrainingPlan& plan,
                              int64_t step) {
  const double total_steps = plan.GetTotalStepCount(step);
  const double learning_rate = ComputeLearningRate(settings, plan, step);
  return {.step_size = static_cast<float>(learning_rate / (1 - std::pow(kAdamBeta1, total_steps))),
          .variance_gain = static_cast<float>(1 / (1 - std::pow(kAdamBeta2, total_steps))),
          .decay_factor = static_cast<float>(1 - learning_rate * settings.weight_decay()),
          .average_rate = ComputeAverageRate(plan, step)};
}

}  // namespace daggerfleet
