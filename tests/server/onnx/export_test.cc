#include "daggerfleet/server/onnx/export.h"

#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/server/onnx/metadata.h"
#include "server/onnx/test_util.h"

namespace daggerfleet {
namespace {

using ::testing::Contains;
using ::testing::Key;
using ::testing::Pair;

// Exports version 7 of a policy whose action is its observation, a float32 vector of 2 elements.
std::string ExportIdentityPolicy(const v1::Field& action, bool with_convolution = false) {
  return ExportPolicy(MakeRun(Box({2}, -99, 99), action), 7, [&](GraphBuilder& graph) {
    TensorName values = "observation";
    if (with_convolution) {
      const TensorName signal = graph.AddReshape(values, {-1, 1, 2});
      values = graph.AddOp("Conv", {signal, graph.AddConstant<float>({1}, {1, 1, 1})});
      values = graph.AddReshape(values, {-1, 2});
    }
    AddBoundedActionOutput(graph, action, values, "float32");
    AddFloatOutput(graph, kDoubtOutput, {}, graph.AddReduction("ReduceL2", values, {1}));
  });
}

TEST(ExportTest, RoundsAndClampsTheAction) {
  const struct {
    std::string_view name;
    v1::Field action;
    std::vector<double> expected;
  } cases[] = {
      {"shared bounds", Box({2}, -1, 1), {0.75, -1}},
      {"separate bounds", Box({-1., -3.}, {0.5, 3.}), {0.5, -3}},
      {"integers", Box({2}, -9, 9, "int32"), {1, -4}},
      {"a matrix", Box({2, 1}, -9, 9), {0.75, -4.25}},
  };
  for (const auto& [name, action, expected] : cases) {
    const Policy policy = Policy::FromBytes(ExportIdentityPolicy(action)).value();
    EXPECT_EQ(policy.Act({Value{0.75F, -4.25F}}).value().action, MakeValue(action, expected))
        << name;
  }
}

TEST(ExportTest, WritesTheRunAndVersionMetadata) {
  const std::string file = ExportIdentityPolicy(Box({2}, -1, 1));
  EXPECT_THAT(ReadMetadata(file), Contains(Pair(kRunKey, "test")));
  EXPECT_THAT(ReadMetadata(file), ::testing::Not(Contains(Key(kConvolutionalKey))));
  EXPECT_EQ(Policy::FromBytes(file).value().version(), 7);
}

TEST(ExportTest, MarksAConvolutionalPolicy) {
  EXPECT_THAT(ReadMetadata(ExportIdentityPolicy(Box({2}, -1, 1), /*with_convolution=*/true)),
              Contains(Pair(kConvolutionalKey, "1")));
}

TEST(ExportTest, AppendedThresholdsAreReadBack) {
  std::string file = ExportIdentityPolicy(Box({2}, -1, 1));
  v1::Thresholds thresholds;
  thresholds.mutable_calibration()->set_threshold(0.25);
  AppendThresholdsMetadata(thresholds, file);
  EXPECT_EQ(Policy::FromBytes(file).value().thresholds().calibration().threshold(), 0.25);
}

}  // namespace
}  // namespace daggerfleet
