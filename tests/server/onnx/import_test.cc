#include "daggerfleet/server/onnx/import.h"

#include <array>
#include <cmath>

#include "daggerfleet/server/onnx/graph_builder.h"
#include "server/onnx/test_util.h"

namespace daggerfleet {
namespace {

using ::testing::Contains;
using ::testing::Key;
using ::testing::Pair;

const v1::Field& GetVectorField() {
  static const v1::Field field = Box({3}, -9, 9);
  return field;
}

// Returns a model that multiplies its input "x", a vector of 3 elements, by `gain`.
onnx::ModelProto MakeModel(float gain = 1, bool with_convolution = false) {
  onnx::ModelProto model;
  model.set_ir_version(8);
  model.add_opset_import()->set_version(11);
  model.mutable_graph()->set_name("model");
  GraphBuilder graph(*model.mutable_graph());
  graph.AddInput("x", GetVectorField());
  TensorName values = "x";
  if (with_convolution) {
    const TensorName signal = graph.AddReshape(values, {-1, 1, 3});
    values = graph.AddOp("Conv", {signal, graph.AddConstant<float>({1}, {1, 1, 1})});
    values = graph.AddReshape(values, {-1, 3});
  }
  graph.AddOutput("y", GetVectorField(), graph.AddOp("Mul", {values, graph.AddScalar(gain)}));
  return model;
}

absl::StatusOr<Policy> ImportModel(const onnx::ModelProto& model, const v1::Field& action) {
  return ImportOnnxModel(MakeRun(GetVectorField(), action), 4, model.SerializeAsString());
}

TEST(ImportTest, ConvertsTheOutputToTheActionSpace) {
  const struct {
    std::string_view name;
    v1::Field action;
    std::vector<double> expected;
  } cases[] = {
      {"clamped", Box({3}, -1, 1, "float64"), {0.75, 1, -1}},
      {"rounded", Box({3}, -9, 9, "int32"), {1, 2, -3}},
      {"class scores", Discrete(3, 5), {6}},
  };
  for (const auto& [name, action, expected] : cases) {
    SCOPED_TRACE(name);
    const Policy policy = ImportModel(MakeModel(), action).value();
    const Decision decision = policy.Act({Value{0.75F, 2.25F, -3.F}}).value();
    EXPECT_EQ(decision.action, MakeValue(action, expected));
    EXPECT_EQ(decision.doubt, 0);
    EXPECT_EQ(policy.version(), 4);
  }
}

TEST(ImportTest, ClampingDoesNotHideInfiniteOutputs) {
  const Policy policy = ImportModel(MakeModel(INFINITY), Box({3}, -1, 1)).value();
  const std::vector<float> observation = {1, 1, 1};
  const std::array columns = {std::string(AsBytes<float>(observation))};
  EXPECT_TRUE(std::isnan(policy.Run(columns, 1).value().doubts.at(0)));
}

TEST(ImportTest, MarksOnlyConvolutionalModels) {
  const auto read_imported_metadata = [](bool with_convolution) {
    return ReadMetadata(ImportModel(MakeModel(1, with_convolution), Discrete(3)).value().bytes());
  };
  EXPECT_THAT(read_imported_metadata(true), Contains(Pair(kConvolutionalKey, "1")));
  EXPECT_THAT(read_imported_metadata(false), ::testing::Not(Contains(Key(kConvolutionalKey))));
}

TEST(ImportTest, ReplacesOnlyTheMetadataOfAPolicyForTheSameSpaces) {
  const store::RunDefinition run = MakeRun(GetVectorField(), Discrete(3));
  const std::string first =
      ImportOnnxModel(run, 1, MakeModel().SerializeAsString()).value().bytes();
  const Policy second = ImportOnnxModel(run, 2, first).value();
  EXPECT_EQ(second.version(), 2);
  EXPECT_EQ(ReadMetadata(second.bytes()).count(kVersionKey), 1);
  EXPECT_EQ(second.bytes().size(), first.size());
}

TEST(ImportTest, ErrorsNameTheirCause) {
  using Model = onnx::ModelProto;
  using Run = store::RunDefinition;
  const struct {
    void (*modify)(Model&, Run&);
    std::string_view expected_message;
  } cases[] = {
      {[](Model& model, Run&) { model.clear_graph(); }, "model: not an ONNX file"},
      {[](Model& model, Run&) { model.mutable_opset_import(0)->set_version(9); },
       "expected opset 11 or later, got 9"},
      {[](Model& model, Run&) {
         model.mutable_graph()->mutable_initializer(0)->add_external_data();
       },
       "stored in other files"},
      {[](Model& model, Run&) { model.mutable_graph()->clear_output(); }, "at least one output"},
      {[](Model&, Run& run) { run.mutable_spaces()->mutable_observation(0)->set_shape(0, 2); },
       "input 'x' has the shape (-1, 3), but 'observation' needs a batch axis of any size, then "
       "(2,)"},
      {[](Model&, Run& run) { *run.mutable_spaces()->mutable_action() = Box({2}, -1, 1); },
       "output 'y' has the shape (-1, 3), but the action needs a batch axis, then (2,)"},
      {[](Model&, Run& run) {
         (*run.mutable_spaces()->add_observation() = Discrete(2)).set_key("b");
       },
       "input 'x' is not an observation field; the observation has observation, b"},
      {[](Model&, Run& run) { run.mutable_config()->mutable_gate()->set_ask_rate(0.1); },
       "needs an output `doubt`"},
  };
  for (const auto& [modify, expected_message] : cases) {
    Model model = MakeModel();
    Run run = MakeRun(GetVectorField(), Discrete(3));
    modify(model, run);
    EXPECT_THAT(GetErrorMessage(ImportOnnxModel(run, 1, model.SerializeAsString())),
                HasSubstr(expected_message));
  }
}

}  // namespace
}  // namespace daggerfleet
