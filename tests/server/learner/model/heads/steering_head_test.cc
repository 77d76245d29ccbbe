// The control rules and schedules of TrailHead and DronetHead.

#include <array>
#include <cmath>

#include "server/learner/test_data.h"

namespace daggerfleet {
namespace {

TEST(SteeringHeadTest, ControlRulesMatchThePapers) {
  const v1::Field camera = MakeImageField({12, 32});
  const v1::Spaces spaces = MakeSpaces(camera, Box({-2., 0.}, {2., 3.}));
  const ExampleGenerator generate = [&](Random& random) -> Example {
    const auto direction = static_cast<float>(random.UniformInt(3) - 1);
    return {{RenderStripe(camera, direction, random)},
            Value{2 * direction, direction == 0 ? 3.F : 0.F}};
  };
  for (const std::string preset : {"trail", "dronet"}) {
    SCOPED_TRACE(preset);
    Ensemble ensemble(MakeRunDefinition(MakeTinyImageConfig("preset: " + preset + ","), spaces));
    const Policy policy = FitPolicy(ensemble, GenerateBatch(spaces, generate, 150));
    Random random(5);
    const Observation straight = {RenderStripe(camera, 0, random)};
    const Value action = policy.Act(straight).value().action;
    const std::span<const float> unfiltered = action.As<float>();
    EXPECT_THAT(unfiltered, Pointwise(FloatNear(0.25), std::array{0.F, 3.F}));
    EXPECT_THAT(policy.Act({RenderStripe(camera, -1, random)}).value().action.As<float>(),
                Pointwise(FloatNear(0.25), std::array{-2.F, 0.F}));
    const Value previous_action{2.F, 1.F};
    const std::array filtered = {0.5F * unfiltered[0] + 0.5F * 2, 0.7F * unfiltered[1] + 0.3F * 1};
    EXPECT_THAT(policy.Act(straight, &previous_action).value().action.As<float>(),
                Pointwise(FloatNear(1e-5),
                          preset == "dronet" ? std::span<const float>(filtered) : unfiltered));
  }
}

TEST(DronetHeadTest, PhasesInTheCollisionLossAndMinesTheHardestRows) {
  const ModelSpec model =
      MakeTestModel(MakeTinyImageConfig("preset: dronet,"),
                    MakeSpaces(MakeImageField({12, 32}), MakeSteeringAndSpeedField()));
  Network network(model, /*seed=*/0);
  // With zero weights in the last layer, both outputs are 0 and the gradient has a closed form.
  std::fill_n(network.GetMemberState(0).weights + model.layers.back().weight_offset,
              2 * model.layers.back().input_width, 0.F);
  Minibatch minibatch(model.encoding.GetMinibatchShape(), 40);
  for (size_t row = 0; row < 40; ++row) {
    // 30 rows have a steering label, 10 of them a large one. The other 10 rows are collisions.
    minibatch.targets[2 * row] = row < 10 ? 1 : row < 30 ? 0.1F : NAN;
    minibatch.targets[2 * row + 1] = row < 30 ? NAN : 0;
  }
  const auto compute_bias_gradient = [&](double epoch, double planned_epochs = 50) {
    const std::vector<float> gradient = network.ComputeGradient(
        0, minibatch, {}, {.step_count = epoch, .planned_epochs = planned_epochs});
    return std::vector(gradient.end() - 2, gradient.end());
  };
  EXPECT_THAT(compute_bias_gradient(5),
              Pointwise(FloatNear(1e-5), std::array{-2 * 12.F / 30, 0.F}));
  EXPECT_THAT(compute_bias_gradient(20),
              Pointwise(FloatNear(1e-5), std::array{-2 * 12.F / 30, -0.5F * (1 - std::exp(-1.F))}));
  EXPECT_THAT(compute_bias_gradient(1000), Pointwise(FloatNear(1e-5), std::array{-2.F, -0.5F}));
  // A run of 10 epochs passes through the 50-epoch schedule five times as fast.
  EXPECT_EQ(compute_bias_gradient(4, 10), compute_bias_gradient(20));
}

}  // namespace
}  // namespace daggerfleet
