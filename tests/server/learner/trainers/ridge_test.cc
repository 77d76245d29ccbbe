#include "daggerfleet/server/learner/trainers/ridge.h"

#include <array>
#include <cmath>

#include "server/learner/test_data.h"

namespace daggerfleet {
namespace {

TEST(RidgeTest, MatchesTheAnalyticSolution) {
  // If x and y have unit variance and a correlation of 1, the slope is 1 / (1 + weight_decay / 2).
  const v1::Spaces spaces = MakeSpaces(Box({1}, -9, 9), Box({1}, -99, 99));
  float x = -1;
  const ExampleGenerator generate = [&](Random&) -> Example {
    x = -x;
    return {{Value{3 * x}}, Value{5 + 2 * x}};
  };
  Ensemble ensemble(MakeRunDefinition(
      "model: {preset: ridge, members: 1}\nlearner: {weight_decay: 0.5}", spaces));
  const Policy policy = FitPolicy(ensemble, GenerateBatch(spaces, generate, 2500));
  EXPECT_NEAR(policy.Act({Value{3.F}}).value().action.As<float>()[0], 5 + 2 * 0.8, 1e-5);
  EXPECT_NEAR(policy.Act({Value{60.F}}).value().action.As<float>()[0], 5 + 40 * 0.8, 1e-4);
}

TEST(RidgeTest, IncrementalFitsEqualASingleFit) {
  Ensemble incremental(MakeRunDefinition("model: ridge"));
  Ensemble single_fit(MakeRunDefinition("model: ridge"));
  for (int seed = 0; seed < 4; ++seed) {
    const v1::Batch batch = GenerateBatch(MakeSmallSpaces(), GenerateLinearExample, 701, seed);
    FitPolicy(incremental, batch);
    single_fit.AddBatch(batch);
  }
  const v1::Batch last_batch = GenerateBatch(MakeSmallSpaces(), GenerateLinearExample, 3, 9);
  const Policy policy = FitPolicy(single_fit, last_batch);
  EXPECT_TRUE(FitPolicy(incremental, last_batch).bytes() == policy.bytes());
  const Value action = policy.Act({Value{1e3F + 1, -1.F, 7.F}}).value().action;
  EXPECT_THAT(action.As<float>(), Pointwise(FloatNear(1e-3), std::array{0.5F, -0.4F}));
}

TEST(RidgeTest, ClearingTheRowsDiscardsTheirStatistics) {
  Ensemble cleared(MakeRunDefinition("model: ridge"));
  FitPolicy(cleared, GenerateBatch(MakeSmallSpaces(), GenerateSmoothExample, 1100));
  cleared.ClearRows();
  Ensemble fresh(MakeRunDefinition("model: ridge"));
  const v1::Batch batch = GenerateBatch(MakeSmallSpaces(), GenerateLinearExample, 1100);
  EXPECT_TRUE(FitPolicy(cleared, batch).bytes() == FitPolicy(fresh, batch).bytes());
}

TEST(RidgeTest, DoubtIsTheStandardErrorOfThePrediction) {
  const v1::Spaces spaces = MakeSpaces(Box({1}, -9, 9), Box({1}, -99, 99));
  const ExampleGenerator generate_noise = [](Random& random) -> Example {
    return {{Value{SampleUniform(random)}}, Value{static_cast<float>(random.Normal())}};
  };
  Ensemble ensemble(MakeRunDefinition("model: {preset: ridge, members: 64}", spaces));
  const Policy policy = FitPolicy(ensemble, GenerateBatch(spaces, generate_noise, 400));
  EXPECT_NEAR(policy.Act({Value{0.F}}).value().doubt, 1 / std::sqrt(400), 0.012);
  EXPECT_GT(policy.Act({Value{5.F}}).value().doubt, 0.3);
}

}  // namespace
}  // namespace daggerfleet
