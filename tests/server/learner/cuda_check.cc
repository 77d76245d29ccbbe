// Trains small networks with every kind of encoder stage and every loss on the CPU and on a GPU,
// and compares the results. If no GPU is available, it checks the CPU, prints the reason as its
// last line, and exits with status 77.

#include <algorithm>
#include <cmath>
#include <iostream>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/learner/model/network.h"
#include "daggerfleet/server/learner/model/torch_runtime.h"
#include "daggerfleet/server/learner/trainers/parallel_training.h"

namespace daggerfleet {
namespace {

using Device = v1::Config::Device;

constexpr int kSkippedExitCode = 77;
// The best constant prediction has an error of 0.58.
constexpr double kMaxSteeringError = 0.15;
constexpr double kMaxGradientDifference = 0.02;

constexpr FeatureMapShape kImageShape = {12, 16, 3};
constexpr int64_t kRowCount = 32;
// DroNet's epoch 40, at which both the collision loss and hard example mining are active.
constexpr TrainingProgress kProgress = {.step_count = 40, .planned_epochs = 50};

ModelSpec ParseModel(std::string_view yaml, const v1::Field& observation, const v1::Field& action) {
  v1::Config config;
  CHECK_OK(MergeYaml(yaml, config));
  return MakeModelSpec(config.model(), MakeSpaces(observation, action)).value();
}

ModelSpec MakeImageModel() {
  return ParseModel(
      "model: {members: 2, loss: dronet, "
      "layers: [{residual: 8, activation: relu}, {pool: 2}, {dropout: 0.1}]}",
      Box({kImageShape.height, kImageShape.width, kImageShape.channels}, 0, 255, "uint8"),
      Box({-1., 0.}, {1., 1.}));
}

// The steering target is the position of a bright vertical stripe.
Minibatch GenerateImageMinibatch(const ModelSpec& model, int64_t seed) {
  Minibatch minibatch(model.encoding.GetMinibatchShape(), kRowCount);
  Random random(seed);
  for (int64_t row = 0; row < kRowCount; ++row) {
    const int64_t stripe_column = random.UniformInt(kImageShape.width);
    for (int64_t i = 0; i < kImageShape.size(); ++i) {
      const int64_t column = i / kImageShape.channels % kImageShape.width;
      minibatch.images[0][row * kImageShape.size() + i] =
          column == stripe_column ? 250 : random.UniformInt(60);
    }
    minibatch.targets[2 * row] = static_cast<float>(stripe_column) / 8 - 1;
    minibatch.targets[2 * row + 1] = row % 2 == 0 ? NAN : 1;
  }
  minibatch.dropout_seed = seed;
  return minibatch;
}

// Trains the members on separate threads, saves and restores the network, and returns the RMSE of
// its steering.
double MeasureSteeringError(Device device) {
  const ModelSpec model = MakeImageModel();
  Network network(model, /*seed=*/0, device);
  const ParallelTrainingOptions options{
      .member_count = model.member_count, .step_count = 500, .thread_count = model.member_count};
  TrainMembersInParallel(options, {}, [&]() -> StepFunction {
    ConfigureTrainingThread();
    return [&](int64_t member, int64_t step) {
      network.TrainStep(member, GenerateImageMinibatch(model, step), {}, kProgress,
                        {.step_size = 3e-3F, .average_rate = 0.05F});
    };
  });
  Network restored(model, /*seed=*/1, device);
  if (!network.IsFinite() || !restored.RestoreState(network.SaveState()).ok()) return INFINITY;
  const Minibatch minibatch = GenerateImageMinibatch(model, /*seed=*/-1);
  const std::vector<float> outputs = restored.ComputeOutputs(minibatch);
  double squared_errors = 0;
  for (size_t i = 0; i < outputs.size(); i += 2)
    squared_errors += std::pow(outputs[i] - minibatch.targets[i % minibatch.targets.size()], 2);
  return std::sqrt(squared_errors / static_cast<double>(model.member_count * kRowCount));
}

Minibatch GenerateDenseMinibatch(const ModelSpec& model) {
  Minibatch minibatch(model.encoding.GetMinibatchShape(), kRowCount);
  Random random(0);
  for (float& input : minibatch.inputs) input = static_cast<float>(random.Uniform(-1, 1));
  for (float& target : minibatch.targets) target = static_cast<float>(random.UniformInt(2));
  minibatch.targets[0] = NAN;
  return minibatch;
}

// Returns the largest difference between the devices' gradients, relative to the largest gradient.
double CompareGradients(const ModelSpec& model, const Minibatch& minibatch) {
  const auto compute_gradient = [&](Device device) {
    Network network(model, /*seed=*/0, device);
    network.Rescale({.gain = {2, 1, 3}, .shift = {1, 0, -1}}, {.gain = {2}, .shift = {0.5}});
    return network.ComputeGradient(0, minibatch, {.low = {0}, .high = {1}}, kProgress);
  };
  const std::vector<float> cpu_gradient = compute_gradient(v1::Config::CPU);
  const std::vector<float> gpu_gradient = compute_gradient(v1::Config::CUDA);
  double max_difference = 0;
  for (size_t i = 0; i < cpu_gradient.size(); ++i) {
    if (!std::isfinite(gpu_gradient[i])) return INFINITY;
    max_difference = std::max<double>(max_difference, std::abs(cpu_gradient[i] - gpu_gradient[i]));
  }
  return max_difference / std::ranges::max(cpu_gradient);
}

double CompareGradientsOfAllLosses() {
  const ModelSpec image_model = MakeImageModel();
  double max_difference = CompareGradients(image_model, GenerateImageMinibatch(image_model, 0));
  const v1::Field steering = Box({1}, -1, 1);
  for (const auto& [loss, action] : {std::pair("huber", steering),
                                     {"squared", steering},
                                     {"trail", steering},
                                     {"cross_entropy", Discrete(3)},
                                     {"hinge", Discrete(3)}}) {
    const ModelSpec model =
        ParseModel(absl::StrCat("model: {members: 1, layers: [8], loss: ", loss, "}"),
                   Box({3}, -1, 1), action);
    max_difference =
        std::max(max_difference, CompareGradients(model, GenerateDenseMinibatch(model)));
  }
  return max_difference;
}

int RunChecks() {
  const double cpu_error = MeasureSteeringError(v1::Config::CPU);
  std::cout << "steering error on the CPU: " << cpu_error << '\n';
  const bool cpu_passed = cpu_error < kMaxSteeringError;
  if (const auto reason = GetCudaUnavailableReason()) {
    std::cout << *reason << '\n';
    return cpu_passed ? kSkippedExitCode : 1;
  }
  const double gpu_error = MeasureSteeringError(v1::Config::CUDA);
  const double gradient_difference = CompareGradientsOfAllLosses();
  std::cout << "steering error on the GPU: " << gpu_error
            << "\nlargest relative difference between the gradients: " << gradient_difference
            << '\n';
  const bool gpu_passed =
      gpu_error < kMaxSteeringError && gradient_difference < kMaxGradientDifference;
  return cpu_passed && gpu_passed ? 0 : 1;
}

}  // namespace
}  // namespace daggerfleet

int main() { return daggerfleet::RunChecks(); }
