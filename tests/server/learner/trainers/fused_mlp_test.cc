#include "daggerfleet/server/learner/trainers/fused_mlp.h"

#include <cmath>

#include "daggerfleet/server/learner/trainers/kernels/mlp_kernel.h"
#include "hwy/targets.h"
#include "server/learner/test_data.h"

namespace daggerfleet {
namespace {

using Model = v1::Config::Model;

TEST(FusedMlpTest, TheGradientMatchesAutogradOnEveryInstructionSet) {
  constexpr int64_t kRowCount = 29;
  constexpr int64_t kMember = 3;
  for (const auto& [action, loss] : {std::pair(Box({3}, -1, 1), Model::HUBER),
                                     {Box({3}, -1, 1), Model::SQUARED},
                                     {MultiDiscrete({2, 17, 3}), Model::CROSS_ENTROPY}}) {
    SCOPED_TRACE(Model::Loss_Name(loss));
    const v1::Spaces spaces = MakeSpaces(Box({7}, -9, 9), action);
    Model config = MakeRunDefinition(kPrimeSizedModel, spaces).config().model();
    config.set_loss(loss);
    const ModelSpec model = MakeModelSpec(config, spaces).value();
    Network network(model, /*seed=*/1);
    const TargetBounds bounds{{-0.1F, -9, -9}, {9, 0.1F, 9}};
    Random random(2);
    Minibatch minibatch(model.encoding.GetMinibatchShape(), kRowCount);
    for (float& input : minibatch.inputs) input = 2 * SampleUniform(random);
    for (float& target : minibatch.targets)
      target = action.kind() == v1::Field::BOX ? SampleUniform(random) / 4 : random.UniformInt(2);
    minibatch.targets[4] = minibatch.targets[11] = NAN;
    const std::vector<float> expected = network.ComputeGradient(kMember, minibatch, bounds);
    ASSERT_GT(std::ranges::max(expected), 1e-4);

    for (const int64_t instruction_set : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(instruction_set);
      MlpWorkspace workspace(model, kRowCount);
      ComputeMlpGradient(model, bounds, minibatch, network.GetMemberState(kMember).weights,
                         workspace);
      EXPECT_THAT(workspace.gradient, Pointwise(FloatNear(1e-7), expected));
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST(FusedMlpTest, TakesTheSameStepsAsAutograd) {
  std::vector<std::vector<float>> outputs;
  for (const std::string engine : {"fused", "autograd"}) {
    Ensemble ensemble(
        MakeRunDefinition("learner: {samples_per_label: 10, engine: " + engine + "}"));
    ensemble.AddBatch(GenerateBatch(MakeSmallSpaces(), GenerateSmoothExample, 101));
    ASSERT_EQ(GetErrorMessage(ensemble.Fit({})), "");
    outputs.push_back(ensemble.ComputeMemberOutputs(101));
  }
  EXPECT_THAT(outputs[0], Pointwise(FloatNear(1e-3), outputs[1]));
}

TEST(FusedMlpTest, SupportsOnlyPlainDenseModelsWithAFusedLoss) {
  for (const auto& [yaml, expected] : {std::pair("", true),
                                       {"model: {layers: [8, {dropout: 0.5}]}", false},
                                       {"model: {layers: [{units: 8, activation: linear}]}", false},
                                       {"model: {layers: [8], loss: dronet}", false}}) {
    EXPECT_EQ(FusedMlpTrainer::SupportsModel(MakeTestModel(yaml, MakeSmallSpaces())), expected)
        << yaml;
  }
}

}  // namespace
}  // namespace daggerfleet
