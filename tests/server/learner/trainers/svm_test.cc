#include "daggerfleet/server/learner/trainers/svm.h"

#include <array>

#include "daggerfleet/server/learner/trainers/kernels/svm_kernel.h"
#include "server/learner/test_data.h"

namespace daggerfleet {
namespace {

TEST(SvmTest, AStepFollowsAutogradsGradient) {
  v1::Spaces spaces = MakeSpaces(Box({3}, -9, 9), MultiDiscrete({7, 2}));
  spaces.mutable_observation(0)->set_key("a");
  (*spaces.add_observation() = SparseBinary(11, 3)).set_key("b");
  const ModelSpec model = MakeTestModel("model: svm", spaces);
  Network network(model, /*seed=*/0);
  const MemberState state = network.GetMemberState(0);
  const std::span weights(state.weights, model.weight_count());
  Random random(1);
  for (float& weight : weights) weight = SampleUniform(random);

  // Autograd reads the whole input vector. The kernel reads its three real inputs and the indices.
  Minibatch minibatch(model.encoding.GetMinibatchShape(), 1);
  minibatch.targets = {4, 0};
  minibatch.inputs = {0.5, -1, 2, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1};
  constexpr std::array kActiveIndices = {3, 13, 7};
  minibatch.active_indices[0] = kActiveIndices;
  const std::vector<float> gradient = network.ComputeGradient(0, minibatch, {});
  ASSERT_GT(std::ranges::max(gradient), 0.1);
  std::vector<float> expected(std::from_range, weights);
  // Autograd's loss is the mean over the two targets, and the kernel's is their sum.
  for (size_t i = 0; i < expected.size(); ++i) expected[i] -= 0.25F * 2 * gradient[i];

  ApplySvmStep(model, minibatch, {.step_size = 0.25}, state);
  EXPECT_THAT(weights, Pointwise(FloatNear(1e-6), expected));
}

TEST(SvmTest, LearnsFromSparseInputsAndDoubtsUnseenCombinations) {
  const v1::Field field = SparseBinary(40'000, 5);
  const v1::Spaces spaces = MakeSpaces(field, Discrete(3, -1));
  const ExampleGenerator generate = [&](Random& random) -> Example {
    const auto key = static_cast<int32_t>(random.UniformInt(30));
    const auto noise_index = static_cast<int32_t>(random.UniformInt(50));
    return {{SparseValue(field, std::array{39'999 - key, noise_index})},
            Value{int64_t{key % 3 - 1}}};
  };
  // The default model for sparse inputs is an SVM. A network must handle them too.
  for (const char* yaml :
       {"",
        "model: {layers: [3], members: 2}\n"
        "learner: {learning_rate: 0.02, batch_size: 16, samples_per_label: 1}"}) {
    SCOPED_TRACE(yaml);
    Ensemble ensemble(MakeRunDefinition(yaml, spaces));
    ensemble.AddBatch(GenerateBatch(spaces, generate, 1000));
    ASSERT_EQ(GetErrorMessage(ensemble.Fit({.is_final_fit = true})), "");
    const Policy policy = ensemble.ExportPolicy(1).value();
    EXPECT_GT(ensemble.EvaluatePolicy(policy).value().head_metrics[0].f1(), 0.99);
    const Decision familiar = policy.Act({SparseValue(field, std::array{39'999, 1})}).value();
    EXPECT_EQ(familiar.action, Value{int64_t{-1}});
    EXPECT_GT(policy.Act({SparseValue(field, std::array{39'999, 39'998})}).value().doubt,
              2 * familiar.doubt);
  }
}

}  // namespace
}  // namespace daggerfleet
