// Synthetic labelled rows and training helpers for the learner's tests.

#ifndef DAGGERFLEET_TESTS_SERVER_LEARNER_TEST_DATA_H_
#define DAGGERFLEET_TESTS_SERVER_LEARNER_TEST_DATA_H_

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/server/learner/ensemble.h"
#include "harness/run_definition.h"

namespace daggerfleet {

using ::testing::FloatNear;
using ::testing::Pointwise;

struct Example {
  Observation observation;
  Value label;
};
using ExampleGenerator = std::function<Example(Random&)>;

// The layer sizes are distinct primes, so that swapping two dimensions fails a test.
inline constexpr std::string_view kPrimeSizedModel =
    "model: {members: 5, layers: [67, {units: 19, activation: tanh}, {units: 13, activation: "
    "relu}]}\n"
    "learner: {batch_size: 29}";

// Returns the config of a small convolutional model. `model_keys` is empty or ends with a comma.
inline std::string MakeTinyImageConfig(std::string_view model_keys = "") {
  return absl::StrCat("model: {", model_keys,
                      " members: 2, image: {height: 4, width: 16}, "
                      "layers: [{conv: 8, pad: true, norm: true}, 16]}\n"
                      "learner: {learning_rate: 0.01}\n");
}

// Returns a value in [-1, 1).
inline float SampleUniform(Random& random) { return static_cast<float>(random.Uniform(-1, 1)); }

// A smooth nonlinear function on MakeSmallSpaces().
inline Example GenerateSmoothExample(Random& random) {
  const float a = SampleUniform(random);
  const float b = SampleUniform(random);
  return {{Value{a, b, SampleUniform(random)}}, Value{0.9F * a * b, 0.5F * std::sin(2 * a)}};
}

// The same function, scaled so that most labels are at a bound.
inline Example GenerateSaturatingExample(Random& random) {
  Example example = GenerateSmoothExample(random);
  const auto amplify = [&](int i) {
    return std::clamp(9 * example.label.As<float>()[i], -1.F, 1.F);
  };
  example.label = Value{amplify(0), amplify(1)};
  return example;
}

// A linear function on MakeSmallSpaces(). One input has a large offset, and one is constant.
inline Example GenerateLinearExample(Random& random) {
  const float a = SampleUniform(random);
  const float b = SampleUniform(random);
  return {{Value{1e3F + a, b, 7.F}}, Value{0.3F * a - 0.2F * b, 0.1F + 0.5F * b}};
}

inline v1::Field MakeImageField(const std::vector<int64_t>& shape) {
  return Box(shape, 0, 255, "uint8");
}

inline v1::Field MakeSteeringAndSpeedField() { return Box({-1., 0.}, {1., 1.}); }

// Returns noise with a bright vertical stripe at `position`, from -1 (left) to 1 (right).
inline Value RenderStripe(const v1::Field& field, double position, Random& random) {
  const ImageLayout layout = GetPixelLayout(field).value();
  std::vector<double> pixels(GetElementCount(field));
  for (int64_t i = 0; i < std::ssize(pixels); ++i) {
    const auto column = static_cast<double>(i / layout.depth % layout.width);
    const double x = (column + 0.5) / static_cast<double>(layout.width) * 2 - 1;
    pixels[i] =
        field.high(0) * (std::abs(x - 0.8 * position) < 0.15 ? 0.9 : random.Uniform(0, 0.4));
  }
  return MakeValue(field, pixels);
}

inline v1::Batch GenerateBatch(const v1::Spaces& spaces, const ExampleGenerator& generate,
                               int row_count, int seed = 0) {
  BatchBuilder builder(spaces);
  Random random(seed);
  for (int i = 0; i < row_count; ++i) {
    const Example example = generate(random);
    CHECK_OK(builder.Add(
        {.observation = &example.observation, .action = &example.label, .label = &example.label}));
  }
  return builder.Take();
}

// Adds `batch`, runs a final fit, and exports the result as version 1.
inline Policy FitPolicy(Ensemble& ensemble, const v1::Batch& batch) {
  ensemble.AddBatch(batch);
  CHECK_OK(ensemble.Fit({.sample_count = 60 * batch.rows(), .is_final_fit = true}));
  return ensemble.ExportPolicy(1).value();
}

inline ModelSpec MakeTestModel(std::string_view yaml, const v1::Spaces& spaces) {
  return MakeModelSpec(MakeRunDefinition(yaml, spaces).config().model(), spaces).value();
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_SERVER_LEARNER_TEST_DATA_H_
