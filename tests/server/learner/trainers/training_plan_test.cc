#include "daggerfleet/server/learner/trainers/training_plan.h"

#include "gtest/gtest.h"

namespace daggerfleet {
namespace {

v1::Config::Learner MakeSettings() {
  v1::Config::Learner settings;
  settings.set_samples_per_label(10);
  settings.set_batch_size(8);
  settings.set_learning_rate(0.1);
  return settings;
}

TEST(TrainingPlanTest, CountsSteps) {
  const struct {
    std::string_view name;
    FitInputs inputs;
    int64_t expected_step_count;
  } cases[] = {
      {"new labels, rounded up", {.label_count = 13, .trained_label_count = 10}, 4},
      {"a larger request", {.label_count = 3, .requested_sample_count = 80}, 10},
      {"nothing new", {.label_count = 3, .trained_label_count = 3}, 1},
      {"the final fit adds both",
       {.label_count = 400, .requested_sample_count = 4000, .is_final_fit = true},
       1000},
      {"a short final fit", {.label_count = 3, .is_final_fit = true}, 400},
      {"a short convolutional final fit",
       {.label_count = 3, .is_final_fit = true, .is_convolutional = true},
       100},
  };
  for (const auto& [name, inputs, expected_step_count] : cases)
    EXPECT_EQ(MakeTrainingPlan(MakeSettings(), inputs).step_count, expected_step_count) << name;
}

TEST(TrainingPlanTest, WarmsUpOverTheRunAndDecaysOverTheFit) {
  const TrainingPlan warmup{.completed_step_count = 4, .step_count = 99, .warmup_step_count = 10};
  EXPECT_DOUBLE_EQ(ComputeLearningRate(MakeSettings(), warmup, 0), 0.05);
  EXPECT_DOUBLE_EQ(ComputeLearningRate(MakeSettings(), warmup, 50), 0.1);
  const TrainingPlan decay{
      .completed_step_count = 4, .step_count = 8, .decays_learning_rate = true};
  EXPECT_DOUBLE_EQ(ComputeLearningRate(MakeSettings(), decay, 0), 0.1);
  EXPECT_DOUBLE_EQ(ComputeLearningRate(MakeSettings(), decay, 6), 0.025);
}

}  // namespace
}  // namespace daggerfleet
