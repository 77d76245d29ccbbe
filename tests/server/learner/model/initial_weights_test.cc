#include "daggerfleet/server/learner/model/initial_weights.h"

#include <array>

#include "daggerfleet/server/learner/model/model_inference.h"
#include "server/learner/test_data.h"

namespace daggerfleet {
namespace {

v1::Spaces MakeDictSpaces(const std::vector<v1::Field>& fields, const v1::Field& action) {
  v1::Spaces spaces;
  *spaces.mutable_action() = action;
  for (const v1::Field& field : fields) {
    const std::string key(1, static_cast<char>('a' + spaces.observation_size()));
    (*spaces.add_observation() = field).set_key(key);
  }
  return spaces;
}

// In a vector of numbers, the first element has a tail if `has_tail`, and the last is constant.
Value SampleValue(const v1::Field& field, bool has_tail, Random& random) {
  if (field.kind() == v1::Field::SPARSE_BINARY)
    return SparseValue(field, std::array{static_cast<int32_t>(random.UniformInt(17))});
  std::vector<double> elements(GetElementCount(field));
  for (int i = 0; i < std::ssize(elements); ++i) {
    elements[i] = random.Uniform(GetLowerBound(field, i), GetUpperBound(field, i));
    if (field.kind() != v1::Field::BOX) elements[i] = std::round(elements[i]);
  }
  if (field.kind() == v1::Field::BOX && elements.size() == 3) {
    if (has_tail && random.UniformInt(25) == 0) elements.front() *= 1e4;
    elements.back() = 7;
  }
  return MakeValue(field, elements);
}

v1::Batch GenerateRandomBatch(const v1::Spaces& spaces, int row_count, int seed,
                              bool has_tail = false) {
  return GenerateBatch(
      spaces,
      [&](Random& random) {
        Example example{.label = SampleValue(spaces.action(), false, random)};
        for (const v1::Field& field : spaces.observation())
          example.observation.push_back(SampleValue(field, has_tail, random));
        return example;
      },
      row_count, seed);
}

BatchDecisions RunPolicy(const Policy& policy, const v1::Batch& batch) {
  std::vector<std::string> columns;
  for (const v1::Field& field : policy.spaces().observation())
    columns.emplace_back(GetColumnBytes(batch, GetColumnName(field)));
  return policy.Run(columns, batch.rows()).value();
}

TEST(InitialWeightsTest, ThePolicyIsUnchangedByLoadingItIntoANewEnsemble) {
  const v1::Field vector = Box({3}, 2, 9);
  const v1::Field camera = MakeImageField({17, 19, 3});
  const v1::Field box = Box({2}, -9, 9);
  const struct {
    std::string_view model;
    std::vector<v1::Field> fields;
    v1::Field action;
    bool has_tail = false;
  } cases[] = {
      {"layers: [7, {units: 5, activation: tanh}, {units: 11, activation: linear}]", {vector}, box},
      {"layers: [7]", {vector}, box, /*has_tail=*/true},
      {"layers: [7]",
       {Discrete(5), Box({3}, 2, 9, "float64"), MultiBinary(2), SparseBinary(17, 2)},
       MultiDiscrete({2, 3})},
      {"layers: [7], loss: hinge", {SparseBinary(17, 2)}, Discrete(3)},
      {"layers: [7], image: {height: 2, width: 5}", {camera, vector}, Box({2}, -9, 9, "float64")},
      {"preset: svm", {vector, MultiBinary(5), SparseBinary(17, 2)}, Discrete(3)},
      {"layers: [{pool: 2, stride: 1}, {conv: 7, kernel: 5, stride: 2, pad: true, norm: true, "
       "activation: relu}, "
       "{pool: 2, stride: 1}, {conv: 2, kernel: 1, activation: linear}, {residual: 3, activation: "
       "relu}, "
       "{residual: 5, stride: 1}, {conv: 3, kernel: 2}, {pool: 2}, {dropout: 0.3}, 13]",
       {camera, vector, MakeImageField({23, 19})},
       box},
      {"layers: [{residual: 3}], loss: dronet, image: {height: 7, width: 5, grey: true}",
       {camera},
       MakeSteeringAndSpeedField()},
      {"layers: [{conv: 3}], loss: trail, image: {height: 7, width: 5}",
       {camera},
       MakeSteeringAndSpeedField()},
      {"layers: [{conv: 3}], image: {height: 7, width: 5}",
       {Box({33, 37}, 0, 4000, "uint16"), camera},
       box},
  };
  for (const auto& [model_keys, fields, action, has_tail] : cases) {
    SCOPED_TRACE(model_keys);
    const v1::Spaces spaces = MakeDictSpaces(fields, action);
    const std::string yaml = absl::StrCat("model: {members: 2, ", model_keys, "}\n");
    const v1::Batch batch = GenerateRandomBatch(spaces, has_tail ? 400 : 29, 0, has_tail);
    Ensemble source(MakeRunDefinition(yaml + "learner: {samples_per_label: 8}", spaces));
    source.AddBatch(batch);
    ASSERT_EQ(GetErrorMessage(source.Fit({})), "");
    const Policy policy = source.ExportPolicy(1).value();

    const auto graph = ExportedGraph::Parse(policy.bytes()).value();
    const ModelSpec model = MakeModelSpec(graph->model.value(), spaces).value();
    // Only files with the metadata have depth images.
    if (graph->model->image().fields().empty()) {
      const ModelSpec inferred = MakeModelSpec(InferModelFromGraph(*graph), spaces).value();
      EXPECT_TRUE(HaveSameArchitecture(inferred, model));
      EXPECT_EQ(inferred.member_count, 2);
    }
    Ensemble copy(MakeRunDefinition(
        yaml + "seed: 1\nlearner: {learning_rate: 1e-12, samples_per_label: 1}", spaces));
    copy.SetInitialWeights(ReadInitialWeights(*graph, model).value());
    copy.AddBatch(GenerateRandomBatch(spaces, 5, 1));
    ASSERT_EQ(GetErrorMessage(copy.Fit({})), "");

    const BatchDecisions expected = RunPolicy(policy, batch);
    const BatchDecisions actual = RunPolicy(copy.ExportPolicy(1).value(), batch);
    EXPECT_THAT(AsDoubles(Value::FromBytes(action.dtype(), actual.actions)),
                Pointwise(::testing::DoubleNear(1e-4),
                          AsDoubles(Value::FromBytes(action.dtype(), expected.actions))));
    EXPECT_THAT(actual.doubts, Pointwise(FloatNear(1e-4), expected.doubts));
  }
}

TEST(InitialWeightsTest, RejectsTheGraphOfAnotherModel) {
  Ensemble ensemble(MakeRunDefinition("model: {layers: [7, 5]}"));
  const Policy policy =
      FitPolicy(ensemble, GenerateBatch(MakeSmallSpaces(), GenerateSmoothExample, 3));
  const auto graph = ExportedGraph::Parse(policy.bytes()).value();
  for (const std::string_view yaml : {"model: {layers: [7]}", "model: {layers: [7, 5, 2]}",
                                      "model: {layers: [7, 5], members: 2}"}) {
    EXPECT_THAT(GetErrorMessage(ReadInitialWeights(*graph, MakeTestModel(yaml, MakeSmallSpaces()))),
                HasSubstr("cannot read its weights"));
  }
}

}  // namespace
}  // namespace daggerfleet
