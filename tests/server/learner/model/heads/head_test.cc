// The suite that every head must pass. It covers each value of `model.loss` with each of the action
// spaces below that the loss supports, so a new head is tested without a change here.

#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "daggerfleet/server/learner/model/heads/head_factory.h"
#include "server/learner/test_data.h"

namespace daggerfleet {
namespace {

using Model = v1::Config::Model;

struct ActionSpace {
  std::string name;
  v1::Field field;
  // The labels of negative and of positive observations.
  std::array<std::vector<double>, 2> labels;
};

std::vector<ActionSpace> ListActionSpaces() {
  return {{"Steering", Box({1}, -2, 2), {{{-2}, {2}}}},
          {"SteeringAndSpeed", Box({-1., 0.}, {1., 3.}, "float64"), {{{0, 3}, {1, 0}}}},
          {"IntegerMatrix", Box({2, 2}, -5, 5, "int32"), {{{-3, 0, 1, 5}, {2, 1, 1, -5}}}},
          {"Discrete", Discrete(3, -1), {{{-1}, {1}}}},
          {"MultiDiscrete", MultiDiscrete({2, 5}), {{{1, 4}, {0, 2}}}}};
}

struct HeadCase {
  Model::Loss loss;
  ActionSpace action;
};

void PrintTo(const HeadCase& test_case, std::ostream* stream) {
  *stream << Model::Loss_Name(test_case.loss) << '_' << test_case.action.name;
}

std::vector<HeadCase> ListHeadCases() {
  std::vector<HeadCase> cases;
  for (int value = Model::Loss_MIN; value <= Model::Loss_MAX; ++value) {
    const auto loss = static_cast<Model::Loss>(value);
    for (const ActionSpace& action : ListActionSpaces()) {
      if (LossSupportsAction(loss, action.field)) cases.push_back({loss, action});
    }
  }
  return cases;
}

TEST(HeadFactoryTest, EveryLossHasAHeadInTheSuite) {
  const std::vector<HeadCase> cases = ListHeadCases();
  for (int loss = Model::Loss_MIN; loss <= Model::Loss_MAX; ++loss) {
    if (Model::Loss_IsValid(loss)) {
      EXPECT_TRUE(std::ranges::contains(cases, loss, &HeadCase::loss)) << Model::Loss_Name(loss);
    }
  }
}

TEST(HeadFactoryTest, RejectsAnUnknownLoss) {
  Model model;
  model.set_loss(static_cast<Model::Loss>(99));
  EXPECT_EQ(GetErrorMessage(CreateHead(model, Discrete(3))), "model.loss: unknown value 99");
}

class HeadTest : public ::testing::TestWithParam<HeadCase> {
 protected:
  // Returns the gradient of the last layer's biases for rows with the given targets.
  std::vector<float> ComputeBiasGradient(float target) const {
    Network network(MakeModelSpec(run_.config().model(), spaces_).value(), /*seed=*/0);
    const ModelSpec& model = network.model();
    Minibatch minibatch(model.encoding.GetMinibatchShape(), 4);
    std::ranges::fill(minibatch.inputs, 0.5F);
    std::ranges::fill(minibatch.targets, target);
    const int64_t target_count = model.head->target_count();
    const TargetBounds bounds{std::vector(target_count, -9.F), std::vector(target_count, 9.F)};
    const std::vector<float> gradient =
        network.ComputeGradient(0, minibatch, bounds, {.step_count = 1});
    return {gradient.end() - model.head->GetOutputWidth(), gradient.end()};
  }

  const ActionSpace& action_ = GetParam().action;
  const v1::Spaces spaces_ = MakeSpaces(Box({1}, -9, 9), action_.field);
  const store::RunDefinition run_ = MakeRunDefinition(
      absl::StrCat("model: {members: 2, layers: [8], loss: ",
                   absl::AsciiStrToLower(Model::Loss_Name(GetParam().loss)),
                   "}\nlearner: {learning_rate: 0.05, batch_size: 16, threads: 1}"),
      spaces_);
};

TEST_P(HeadTest, OnlyUnmaskedTargetsHaveAGradient) {
  EXPECT_THAT(ComputeBiasGradient(NAN), ::testing::Each(0.F));
  EXPECT_THAT(ComputeBiasGradient(1), ::testing::Contains(::testing::Not(FloatNear(0, 1e-3))));
}

TEST_P(HeadTest, TheExportedPolicyReproducesTheLabels) {
  const ExampleGenerator generate = [&](Random& random) -> Example {
    const int64_t side = random.UniformInt(2);
    return {{Value{side == 0 ? -1.F : 1.F}}, MakeValue(action_.field, action_.labels[side])};
  };
  Ensemble ensemble(run_);
  const Policy policy = FitPolicy(ensemble, GenerateBatch(spaces_, generate, 32));
  for (const int side : {0, 1}) {
    const Decision decision = policy.Act({Value{side == 0 ? -1.F : 1.F}}).value();
    EXPECT_THAT(AsDoubles(decision.action),
                Pointwise(::testing::DoubleNear(0.05), action_.labels[side]));
    EXPECT_LT(decision.doubt, 0.05);
  }

  const Decision extrapolated = policy.Act({Value{9.F}}).value();
  const std::vector<double> action = AsDoubles(extrapolated.action);
  const auto metrics = ensemble.EvaluatePolicy(policy).value().head_metrics;
  ASSERT_EQ(metrics.size(), GetElementCount(action_.field));
  for (int i = 0; i < metrics.size(); ++i) {
    EXPECT_GE(action[i], GetLowerBound(action_.field, i));
    EXPECT_LE(action[i], GetUpperBound(action_.field, i));
    EXPECT_NE(metrics[i].name(), "");
    EXPECT_TRUE(metrics[i].has_rmse() || metrics[i].has_accuracy());
    EXPECT_LT(metrics[i].rmse(), 0.05);
    EXPECT_TRUE(!metrics[i].has_accuracy() || metrics[i].accuracy() == 1);
  }
}

INSTANTIATE_TEST_SUITE_P(AllHeads, HeadTest, ::testing::ValuesIn(ListHeadCases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace daggerfleet
