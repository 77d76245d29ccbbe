#include "daggerfleet/server/learner/ensemble.h"

#include <array>
#include <cmath>
#include <ranges>

#include "daggerfleet/core/policy/gate.h"
#include "daggerfleet/core/policy/guard.h"
#include "server/learner/test_data.h"

namespace daggerfleet {
namespace {

// Returns the largest error of one action element on 100 new examples.
double ComputeMaxError(const Policy& policy, const ExampleGenerator& generate, int element) {
  Random random(99);
  double max_error = 0;
  for (int i = 0; i < 100; ++i) {
    const Example example = generate(random);
    const Value action = policy.Act(example.observation).value().action;
    max_error = std::max<double>(
        max_error, std::abs(action.As<float>()[element] - example.label.As<float>()[element]));
  }
  return max_error;
}

TEST(EnsembleTest, LearnsASmallSignalOnALargeOffset) {
  const ExampleGenerator generate = [](Random& random) -> Example {
    const float signal = 1 + SampleUniform(random);
    return {{Value{1e4F + signal, 7.F, SampleUniform(random)}}, Value{signal - 1, 0.25F}};
  };
  Ensemble ensemble(MakeRunDefinition(""));
  const Policy policy = FitPolicy(ensemble, GenerateBatch(MakeSmallSpaces(), generate, 503));
  EXPECT_LT(ComputeMaxError(policy, generate, 0), 0.03);
  EXPECT_LT(ComputeMaxError(policy, generate, 1), 1e-6);  // This element is constant.
  // An input that was constant in training has no effect.
  EXPECT_EQ(policy.Act({Value{1e4F, 7.F, 0.F}}).value().action,
            policy.Act({Value{1e4F, 900.F, 0.F}}).value().action);
}

TEST(EnsembleTest, StatisticsOfByteInputsDoNotOverflow) {
  const v1::Spaces spaces = MakeSpaces(Box({1}, 0, 255, "uint8"), Box({1}, 0, 1));
  int next_value = 0;
  const ExampleGenerator generate = [&](Random&) -> Example {
    return {{Value{static_cast<uint8_t>(next_value++)}}, Value{0.F}};
  };
  Ensemble ensemble(MakeRunDefinition("", spaces));
  FitPolicy(ensemble, GenerateBatch(spaces, generate, 512));
  EXPECT_NEAR(1 / ensemble.scaling().input_gain(0), 73.9, 0.01);
}

TEST(EnsembleTest, ChangingTheScalingPreservesThePolicy) {
  Ensemble ensemble(MakeRunDefinition("learner: {samples_per_label: 0.001}"));
  const Policy old_policy =
      FitPolicy(ensemble, GenerateBatch(MakeSmallSpaces(), GenerateSmoothExample, 503));
  const double old_error = ComputeMaxError(old_policy, GenerateSmoothExample, 1);
  ASSERT_LT(old_error, 0.05);
  const ExampleGenerator generate_shifted = [](Random& random) -> Example {
    return {{Value{2 + SampleUniform(random), 3.F, -2.F}}, Value{1.F, -1.F}};
  };
  ensemble.AddBatch(GenerateBatch(MakeSmallSpaces(), generate_shifted, 503));
  ASSERT_EQ(GetErrorMessage(ensemble.Fit({})), "");  // Takes a single step.
  EXPECT_LT(ComputeMaxError(ensemble.ExportPolicy(2).value(), GenerateSmoothExample, 1), 0.08);
  EXPECT_EQ(ComputeMaxError(old_policy, GenerateSmoothExample, 1), old_error);
}

TEST(EnsembleTest, DoubtGrowsFarFromTheDataAndIsIndependentOfUnits) {
  std::vector<float> doubts;
  for (const float unit : {1.F, 1024.F}) {
    const v1::Spaces spaces = MakeSpaces(Box({3}, -9, 9), Box({2}, -INFINITY, INFINITY));
    const ExampleGenerator generate = [&](Random& random) {
      Example example = GenerateSmoothExample(random);
      example.label = Value{example.label.As<float>()[0] * unit, example.label.As<float>()[1]};
      return example;
    };
    Ensemble ensemble(MakeRunDefinition("", spaces));
    const Policy policy = FitPolicy(ensemble, GenerateBatch(spaces, generate, 503));
    doubts.push_back(policy.Act({Value{4.F, -4.F, 4.F}}).value().doubt);
    EXPECT_GT(doubts.back(), 10 * policy.Act({Value{0.1F, 0.2F, 0.F}}).value().doubt);
  }
  EXPECT_NEAR(doubts[0], doubts[1], 0.01 * doubts[0]);
}

TEST(EnsembleTest, DoubtPredictsTheErrorsOfSaturatingActions) {
  Ensemble ensemble(MakeRunDefinition(""));
  const Policy policy =
      FitPolicy(ensemble, GenerateBatch(MakeSmallSpaces(), GenerateSaturatingExample, 211));
  std::vector<std::pair<float, double>> errors_by_doubt;
  Random random(99);
  for (int i = 0; i < 1000; ++i) {
    const Example example = GenerateSaturatingExample(random);
    const Decision decision = policy.Act(example.observation).value();
    errors_by_doubt.emplace_back(
        decision.doubt,
        ComputeDiscrepancy(MakeSmallSpaces().action(), example.label, decision.action, {}));
  }
  std::ranges::sort(errors_by_doubt);
  const auto sum_quartile_errors = [&](int first_index) {
    return std::ranges::fold_left(
        std::span(errors_by_doubt).subspan(first_index, 250) | std::views::values, 0.0,
        std::plus{});
  };
  EXPECT_GT(sum_quartile_errors(750), 5 * sum_quartile_errors(0));
  // All members are beyond the bounds here, but the doubt still shows that the state is new.
  EXPECT_GT(policy.Act({Value{5.F, 5.F, 5.F}}).value().doubt, errors_by_doubt[900].first);
}

TEST(EnsembleTest, AGuardHandsOverWithHysteresisAndOnNanObservations) {
  Ensemble ensemble(MakeRunDefinition(""));
  const Policy policy =
      FitPolicy(ensemble, GenerateBatch(MakeSmallSpaces(), GenerateSmoothExample, 503));
  const Value stop_action{0.F, 0.F};
  EXPECT_THAT(GetErrorMessage(Guard::Create(policy, SafeStop(stop_action))),
              HasSubstr("has no guard threshold"));
  const Observation near_threshold = {Value{3.F, 3.F, 3.F}};
  const Observation familiar = {Value{0.1F, 0.2F, 0.F}};
  const Observation invalid = {Value{NAN, 0.F, 0.F}};
  Guard guard = Guard::Create(policy, SafeStop(stop_action),
                              {.threshold = 1.1 * policy.Act(near_threshold).value().doubt})
                    .value();
  std::vector<bool> handed_over;
  for (const Observation& observation :
       {near_threshold, invalid, near_threshold, familiar, near_threshold}) {
    const GuardDecision decision = guard.Act(observation).value();
    EXPECT_EQ(decision.action == stop_action, decision.handed_over);
    handed_over.push_back(decision.handed_over);
  }
  EXPECT_EQ(handed_over, std::vector({false, true, true, false, false}));
  EXPECT_THAT(GetErrorMessage(guard.Act({Value{0.F}})), HasSubstr("expected 3 float32 elements"));
}

TEST(EnsembleTest, LearnsFromFewerRowsThanTheBatchSize) {
  Ensemble ensemble(MakeRunDefinition(""));
  const Policy policy =
      FitPolicy(ensemble, GenerateBatch(MakeSmallSpaces(), GenerateSmoothExample, 3));
  Random random(0);
  const Example first_example = GenerateSmoothExample(random);
  const Value action = policy.Act(first_example.observation).value().action;
  EXPECT_THAT(action.As<float>(), Pointwise(FloatNear(0.01), first_example.label.As<float>()));
}

TEST(EnsembleTest, WeightsAreIndependentOfThreadCountAndRestarts) {
  const v1::Batch first_batch = GenerateBatch(MakeSmallSpaces(), GenerateSmoothExample, 101);
  const v1::Batch second_batch = GenerateBatch(MakeSmallSpaces(), GenerateSmoothExample, 53, 1);
  Ensemble uninterrupted(MakeRunDefinition("learner: {threads: 1}"));
  uninterrupted.AddBatch(first_batch);
  ASSERT_EQ(GetErrorMessage(uninterrupted.Fit({})), "");
  Ensemble resumed(MakeRunDefinition("learner: {threads: 3}"));
  ASSERT_EQ(GetErrorMessage(resumed.RestoreCheckpoint(uninterrupted.SaveCheckpoint())), "");
  resumed.AddBatch(first_batch);
  EXPECT_TRUE(FitPolicy(uninterrupted, second_batch).bytes() ==
              FitPolicy(resumed, second_batch).bytes());
}

TEST(EnsembleTest, HoldsOutWholeEpisodesUntilTheFinalFit) {
  // Each episode has a random label, so a held-out episode cannot be predicted from the others.
  Ensemble ensemble(MakeRunDefinition("learner: {samples_per_label: 400}"));
  BatchBuilder builder(MakeSmallSpaces());
  Random random(0);
  for (int episode = 0; episode < 101; ++episode) {
    const Observation observation = {
        Value{SampleUniform(random), SampleUniform(random), SampleUniform(random)}};
    const Value label{SampleUniform(random), SampleUniform(random)};
    for (int i = 0; i < 2; ++i) {
      CHECK_OK(builder.Add(
          {.observation = &observation, .action = &label, .label = &label, .episode = episode}));
    }
  }
  ensemble.AddBatch(builder.Take());
  ASSERT_EQ(GetErrorMessage(ensemble.Fit({.sample_count = 400'000})), "");
  const PolicyLosses before = ensemble.EvaluatePolicy(ensemble.ExportPolicy(1).value()).value();
  EXPECT_GT(before.validation_loss.value_or(0), 3 * before.training_loss);
  ASSERT_EQ(GetErrorMessage(ensemble.Fit({.sample_count = 400'000, .is_final_fit = true})), "");
  const PolicyLosses after = ensemble.EvaluatePolicy(ensemble.ExportPolicy(2).value()).value();
  EXPECT_FALSE(after.validation_loss.has_value());
  EXPECT_LT(after.training_loss, before.training_loss / 2);
}

TEST(EnsembleTest, IgnoresMaskedLabelElements) {
  const auto is_masked = [](int64_t row, int64_t element) { return row % 3 == element; };
  int64_t row = 0;
  const ExampleGenerator generate_with_wrong_masked_labels = [&](Random& random) {
    Example example = GenerateLinearExample(random);
    const std::span<const float> label = example.label.As<float>();
    example.label = Value{is_masked(row, 0) ? 1 : label[0], is_masked(row, 1) ? -1 : label[1]};
    ++row;
    return example;
  };
  v1::Batch batch = GenerateBatch(MakeSmallSpaces(), generate_with_wrong_masked_labels, 301);
  v1::Column& masks = *batch.add_columns();
  masks.set_name("masked");
  for (int64_t i = 0; i < 2 * batch.rows(); ++i)
    masks.mutable_data()->push_back(is_masked(i / 2, i % 2) ? 1 : 0);

  for (const char* yaml : {"", "learner: {engine: autograd}", "model: ridge"}) {
    SCOPED_TRACE(yaml);
    Ensemble ensemble(MakeRunDefinition(yaml));
    const Policy policy = FitPolicy(ensemble, batch);
    EXPECT_THAT(policy.Act({Value{1e3F + 0.5F, 0.5F, 7.F}}).value().action.As<float>(),
                Pointwise(FloatNear(0.02), std::array{0.05F, 0.35F}));
    EXPECT_LT(ensemble.EvaluatePolicy(policy).value().training_loss, 0.01);
  }
}

TEST(EnsembleTest, MirroringGeneralizesFromRightTurnsToLeftTurns) {
  const v1::Field camera = MakeImageField({12, 32});
  for (const v1::Field& action : {Box({2., 0.}, {4., 1.}), Discrete(3, 5)}) {
    const bool is_box = action.kind() == v1::Field::BOX;
    const ExampleGenerator generate_right = [&](Random& random) -> Example {
      return {{RenderStripe(camera, 0.6, random)}, is_box ? Value{3.6F, 0.25F} : Value{int64_t{7}}};
    };
    const ExampleGenerator generate_straight = [&](Random& random) -> Example {
      return {{RenderStripe(camera, 0, random)}, is_box ? Value{3.F, 0.75F} : Value{int64_t{6}}};
    };
    const v1::Spaces spaces = MakeSpaces(camera, action);
    Ensemble ensemble(MakeRunDefinition(MakeTinyImageConfig() + "augment: {mirror: true}", spaces));
    ensemble.AddBatch(GenerateBatch(spaces, generate_straight, 50));
    const Policy policy = FitPolicy(ensemble, GenerateBatch(spaces, generate_right, 50));
    Random random(5);
    const std::vector<double> left_action =
        AsDoubles(policy.Act({RenderStripe(camera, -0.6, random)}).value().action);
    EXPECT_NEAR(left_action[0], is_box ? 2.4 : 5, 0.1);
    EXPECT_NEAR(left_action.back(), is_box ? 0.25 : 5, 0.1);
  }
}

TEST(EnsembleTest, AConvolutionalSyncRunIsIndependentOfThreadCount) {
  const v1::Field camera = MakeImageField({24, 32, 3});
  const v1::Spaces spaces = MakeSpaces(camera, Box({1}, -1, 1));
  const ExampleGenerator generate = [&](Random& random) -> Example {
    const float position = SampleUniform(random);
    return {{RenderStripe(camera, position, random)}, Value{position}};
  };
  std::vector<std::string> policy_files;
  for (const int thread_count : {1, 4}) {
    Ensemble ensemble(MakeRunDefinition(
        absl::StrCat("sync: true\nmodel: {members: 2}\nlearner: {threads: ", thread_count, "}"),
        spaces));
    ensemble.AddBatch(GenerateBatch(spaces, generate, 20));
    ASSERT_EQ(GetErrorMessage(ensemble.Fit({})), "");
    policy_files.push_back(ensemble.ExportPolicy(1).value().bytes());
  }
  EXPECT_TRUE(policy_files[0] == policy_files[1]);
}

}  // namespace
}  // namespace daggerfleet
