#include "daggerfleet/server/config/presets.h"

#include "harness/run_definition.h"

namespace daggerfleet {
namespace {

ModelSpec MakePresetModel(std::string_view yaml, const std::vector<int64_t>& image_shape,
                          const v1::Field& action) {
  const v1::Spaces spaces = MakeSpaces(Box(image_shape, 0, 255, "uint8"), action);
  return MakeModelSpec(MakeRunDefinition(yaml, spaces).config().model(), spaces).value();
}

TEST(PresetsTest, TrailHasThePapersLayerSizes) {
  const ModelSpec model = MakePresetModel("model: trail", {480, 752, 3}, Discrete(3));
  const ImageEncoder& encoder = model.image_encoders.at(0);
  std::vector<int64_t> sizes = {encoder.input.height};
  for (const EncoderStage& stage : encoder.stages) {
    if (stage.kind != EncoderStage::kActivation) sizes.push_back(stage.output.width);
    EXPECT_EQ(stage.output.channels, 32);
  }
  EXPECT_THAT(sizes, ::testing::ElementsAre(101, 98, 49, 46, 23, 20, 10, 8, 4));
  EXPECT_EQ(model.layers.at(0).output_width, 200);
  EXPECT_EQ(model.output_width(), 3);
}

TEST(PresetsTest, DronetHasThePapersParameterCount) {
  EXPECT_EQ(
      MakePresetModel("model: DroNet", {3, 480, 640}, Box({-1., 0.}, {1., 1.})).weight_count(),
      320'930);
}

TEST(PresetsTest, OnlyRidgeHasAClosedFormSolution) {
  for (const auto& [yaml, expected] : {std::pair("model: ridge", true),
                                       {"model: {loss: squared}", true},
                                       {"model: {loss: squared, layers: [8]}", false},
                                       {"", false}}) {
    EXPECT_EQ(HasClosedFormSolution(MakeRunDefinition(yaml).config().model()), expected) << yaml;
  }
}

TEST(PresetsTest, ErrorsNameTheirCause) {
  const v1::Spaces camera = MakeSpaces(Box({20, 20}, 0, 255, "uint8"), Discrete(3));
  const struct {
    std::string yaml;
    v1::Spaces spaces;
    std::string expected_message;
  } cases[] = {
      {"model: resnet", camera, "expected one of trail, dronet, ridge, svm"},
      {"model: {preset: svm, layers: [8]}", camera, "svm has no layers"},
      {"augment: {mirror: true}", MakeSmallSpaces(), "requires a model with convolutions"},
      {"augment: {mirror: true, mirrored: [1]}", camera, "elements from 0 to 0, got 1"},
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
