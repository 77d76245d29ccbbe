#include "daggerfleet/server/learner/model/model_spec.h"

#include "server/learner/test_data.h"

namespace daggerfleet {
namespace {

TEST(ModelSpecTest, LaysOutParametersContiguously) {
  const ModelSpec model =
      MakeTestModel("model: {layers: [{conv: 2, kernel: 5, norm: true}, {dropout: 0.5}, 7]}",
                    MakeSpaces(MakeImageField({12, 14}), Discrete(3)));
  constexpr int64_t kEncoderWeights = (5 * 5 * 2 + 2) + (2 + 2);
  constexpr int64_t kFeatures = int64_t{8} * 10 * 2;
  EXPECT_EQ(model.layers.at(0).weight_offset, kEncoderWeights);
  EXPECT_EQ(model.layers.at(0).dropout_rate, 0.5);
  EXPECT_EQ(model.layers.at(1).dropout_rate, 0);
  EXPECT_EQ(model.weight_count(), kEncoderWeights + (kFeatures * 7 + 7) + (7 * 3 + 3));
  EXPECT_EQ(model.parameter_count(), model.weight_count() + 2 + 2);
  EXPECT_EQ(model.GetFeatureMapElementCount(), 3 * kFeatures);
}

TEST(ModelSpecTest, ErrorsNameTheirCause) {
  const v1::Spaces camera = MakeSpaces(MakeImageField({20, 20}), Discrete(3));
  v1::Spaces reserved_key = camera;
  reserved_key.mutable_observation(0)->set_key("control");
  const struct {
    std::string yaml;
    v1::Spaces spaces;
    std::string expected_message;
  } cases[] = {
      {"model: trail", MakeSmallSpaces(), "the observation must contain an image"},
      {"model: trail", reserved_key, "the name 'control' is reserved"},
      {"model: ridge", camera, "the squared loss needs a Box action"},
      {"model: svm", MakeSmallSpaces(), "the hinge loss needs"},
      {"model: {layers: [{conv: 4, kernel: 21}]}", camera,
       "model.layers[0]: the input feature maps are 20x20"},
      {"model: {layers: [8, {pool: 2}]}", camera,
       "model.layers[1]: conv, residual and pool must come before"},
      {"model: {layers: [{conv: 4, units: 4}]}", camera, "exactly one of"},
      {"model: {layers: [{dropout: 0.5}]}", camera, "dropout requires at least one other layer"},
      {"model: {layers: [{conv: 64}], image: {height: 1000, width: 1000}}", camera,
       "reduce model.image"},
      {"model: ridge", MakeSpaces(Box({5000}, 0, 1), MakeSteeringAndSpeedField()),
       "at most 4096 inputs"},
  };
  for (const auto& [yaml, spaces, expected_message] : cases) {
    SCOPED_TRACE(yaml);
    v1::Config config;
    ASSERT_EQ(GetErrorMessage(MergeYaml("name: x\n" + yaml, config)), "");
    EXPECT_THAT(GetErrorMessage(ResolveConfig(config, spaces)), HasSubstr(expected_message));
  }
}

}  // namespace
}  // namespace daggerfleet
