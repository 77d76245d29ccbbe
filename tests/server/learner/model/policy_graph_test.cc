#include "daggerfleet/server/learner/model/policy_graph.h"

#include <array>
#include <cmath>

#include "server/learner/test_data.h"

namespace daggerfleet {
namespace {

TEST(PolicyGraphTest, ADenseModelsActionAndDoubtMatchLibTorch) {
  Ensemble ensemble(MakeRunDefinition(kPrimeSizedModel));
  constexpr int64_t kRowCount = 211;
  constexpr int kMemberCount = 5;
  const v1::Batch batch = GenerateBatch(MakeSmallSpaces(), GenerateSaturatingExample, kRowCount);
  const Policy policy = FitPolicy(ensemble, batch);
  const std::vector<float> outputs = ensemble.ComputeMemberOutputs(kRowCount);
  const BatchDecisions decisions =
      policy.Run(std::array{std::string(GetColumnBytes(batch, "observation"))}, kRowCount).value();
  for (int64_t row = 0; row < kRowCount; ++row) {
    double squared_deviations = 0;
    for (int element = 0; element < 2; ++element) {
      const double scale = ensemble.scaling().action_scale(element);
      const auto get_member_action = [&](int64_t member) {
        return outputs[(member * kRowCount + row) * 2 + element] * scale +
               ensemble.scaling().action_mean(element);
      };
      // Only 2% of the part beyond the bounds counts towards the doubt.
      const auto get_doubt_input = [&](int64_t member) {
        const double action = get_member_action(member);
        return std::lerp(std::clamp(action, -1.0, 1.0), action, 0.02) / scale;
      };
      double mean_action = 0;
      for (int member = 0; member < kMemberCount; ++member) {
        mean_action += get_member_action(member) / kMemberCount;
        for (int other = 0; other < member; ++other) {
          squared_deviations +=
              std::pow(get_doubt_input(member) - get_doubt_input(other), 2) / kMemberCount;
        }
      }
      EXPECT_NEAR(AsElements<float>(decisions.actions)[row * 2 + element],
                  std::clamp(mean_action, -1.0, 1.0), 1e-5);
    }
    EXPECT_NEAR(decisions.doubts[row], std::sqrt(squared_deviations / (2 * kMemberCount)), 1e-5);
  }
}

TEST(PolicyGraphTest, OutliersAreEncodedAsInTraining) {
  const v1::Spaces spaces = MakeSpaces(Box({3}, -9, 9), Box({1}, -99, 99));
  // The first input has a tail and a value beyond it. The second has a single outlier.
  int row = 0;
  const ExampleGenerator generate = [&](Random& random) -> Example {
    ++row;
    const float a = row == 1 ? 1e9F : SampleUniform(random) * (row % 20 == 0 ? 1e4F : 1);
    const float b = SampleUniform(random);
    return {{Value{a, row == 2 ? -1e9F : b, 7.F}}, Value{b}};
  };
  Ensemble ensemble(MakeRunDefinition("model: {members: 1}", spaces));
  constexpr int64_t kRowCount = 211;
  const v1::Batch batch = GenerateBatch(spaces, generate, kRowCount);
  const Policy policy = FitPolicy(ensemble, batch);
  std::vector<float> expected = ensemble.ComputeMemberOutputs(kRowCount);
  const store::Scaling& scaling = ensemble.scaling();
  for (float& output : expected)
    output = static_cast<float>(output * scaling.action_scale(0) + scaling.action_mean(0));
  const BatchDecisions decisions =
      policy.Run(std::array{std::string(GetColumnBytes(batch, "observation"))}, kRowCount).value();
  EXPECT_THAT(AsElements<float>(decisions.actions), Pointwise(FloatNear(1e-4), expected));
}

TEST(PolicyGraphTest, AConvolutionalModelMatchesLibTorchForEveryImageLayout) {
  constexpr std::string_view kLayers =
      "layers: [{pool: 2, stride: 1}, {conv: 7, kernel: 5, stride: 2, pad: true, norm: true}, "
      "{pool: 2, stride: 1}, {residual: 11, activation: relu}, {residual: 5, stride: 1}, "
      "{conv: 3, kernel: 2, activation: tanh}, {dropout: 0.3}, 13]}\n"
      "learner: {batch_size: 7, samples_per_label: 10}";
  for (const auto& [camera, image_config] :
       {std::pair(MakeImageField({41, 59, 3}), "{height: 19, width: 23}"),
        {MakeImageField({3, 41, 59}), "{height: 23, grey: true}"},
        {MakeImageField({2, 13, 17, 3}), "{height: 19, width: 23}"},
        {MakeImageField({23, 19}), "{}"},
        {Box({23, 19, 3}, 0, 1), "{grey: true}"},
        {Box({41, 37}, 0, 4000, "uint16"), "{height: 19, width: 23}"},
        {Box({2, 33, 37}, 0, 5), "{height: 19, width: 23}"},
        {MakeImageField({515, 521, 1}), "{height: 19, width: 23}"}}) {
    SCOPED_TRACE(FormatShape(camera.shape()));
    v1::Spaces spaces = MakeSpaces(camera, Box({2}, -99, 99));
    spaces.mutable_observation(0)->set_key("camera");
    (*spaces.add_observation() = Box({3}, -9, 9)).set_key("joints");
    (*spaces.add_observation() = SparseBinary(17, 2)).set_key("switches");
    const ExampleGenerator generate = [&](Random& random) -> Example {
      const float position = SampleUniform(random);
      const float joint = SampleUniform(random);
      return {{RenderStripe(camera, position, random), Value{joint, SampleUniform(random), 0.F},
               SparseValue(spaces.observation(2),
                           std::array{static_cast<int32_t>(random.UniformInt(17))})},
              Value{position, joint}};
    };
    Ensemble ensemble(MakeRunDefinition(
        absl::StrCat("model: {members: 2, image: ", image_config, ", ", kLayers), spaces));
    constexpr int64_t kRowCount = 19;
    const v1::Batch batch = GenerateBatch(spaces, generate, kRowCount);
    ensemble.AddBatch(batch);
    ASSERT_EQ(GetErrorMessage(ensemble.Fit({})), "");
    const std::vector<float> outputs = ensemble.ComputeMemberOutputs(kRowCount);
    ASSERT_GT(std::ranges::max(outputs) - std::ranges::min(outputs), 0.2);

    std::vector<std::string> columns;
    for (const v1::Field& field : spaces.observation())
      columns.emplace_back(GetColumnBytes(batch, GetColumnName(field)));
    const BatchDecisions decisions =
        ensemble.ExportPolicy(1).value().Run(columns, kRowCount).value();
    const store::Scaling& scaling = ensemble.scaling();
    for (int i = 0; i < 2 * kRowCount; ++i) {
      const double mean_output = (outputs[i] + outputs[2 * kRowCount + i]) / 2;
      // The dataset rounds resized pixels to bytes, whereas the policy graph does not.
      EXPECT_NEAR(AsElements<float>(decisions.actions)[i],
                  mean_output * scaling.action_scale(i % 2) + scaling.action_mean(i % 2), 3e-3);
    }
  }
}

}  // namespace
}  // namespace daggerfleet
