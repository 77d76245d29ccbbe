#include "daggerfleet/server/learner/trainers/rehearsal.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/learner/model/heads/regression_head.h"

namespace daggerfleet {
namespace {

// Distinguishes these random streams from the others that derive from the run's seed.
constexpr int kRehearsalStream = 2;
constexpr int64_t kMaxMinibatchCount = 128;
constexpr double kMaxImageShift = 0.5;

ModelSpec MakeRehearsalModel(ModelSpec model) {
  model.head = std::make_shared<RegressionHead>(
      Box(TensorShape{model.output_width()}, -INFINITY, INFINITY), RegressionHead::kHuberDelta);
  model.encoding.targets.assign(model.output_width(), {});
  return model;
}

int64_t GetMinibatchBytes(const Minibatch& minibatch) {
  size_t size = (minibatch.inputs.size() + minibatch.targets.size()) * sizeof(float);
  for (const std::vector<uint8_t>& images : minibatch.images) size += images.size();
  return static_cast<int64_t>(size);
}

// Replaces the part of one row's input vector that belongs to `input`.
void RandomizeInput(const v1::Field& field, const InputSpec& input, const store::Scaling& initial,
                    const store::Scaling& current, Random& random, std::span<float> row) {
  const std::span<float> values = row.subspan(input.offset, input.width);
  if (IsOneHot(field)) {
    std::ranges::fill(values, 0);
    const int64_t class_count = GetClassCount(field);
    for (int64_t i = 0; i < input.width / class_count; ++i) {
      const int64_t choices = std::llround(GetUpperBound(field, i) - GetLowerBound(field, i)) + 1;
      values[i * class_count + random.UniformInt(choices)] = 1;
    }
    return;
  }
  for (auto column = static_cast<int>(input.offset); float& value : values) {
    const double gain = initial.input_gain(column);
    const double raw_value = initial.input_mean(column) + (gain == 0 ? 0 : random.Normal() / gain);
    value =
        static_cast<float>((raw_value - current.input_mean(column)) * current.input_gain(column));
    ++column;
  }
}

void DisplaceImages(const FeatureMapShape& shape, Random& random, std::vector<uint8_t>& images) {
  const std::vector<uint8_t> originals = images;
  for (int64_t offset = 0; offset < std::ssize(images); offset += shape.size()) {
    const Augmentation displacement{.shift_down = kMaxImageShift * random.Uniform(-1, 1),
                                    .shift_right = kMaxImageShift * random.Uniform(-1, 1),
                                    .mirror = random.UniformInt(2) == 1};
    displacement.Apply(shape, &originals[offset], &images[offset]);
  }
}

}  // namespace

Rehearsal::Rehearsal(const v1::Spaces& spaces, const MinibatchSampler& sampler,
                     const Network& initial_network, const store::Scaling& initial_scaling,
                     const RehearsalOptions& options)
    : weight_(options.weight),
      model_(MakeRehearsalModel(initial_network.model())),
      bounds_{.low = std::vector<float>(model_.output_width(), -INFINITY),
              .high = std::vector<float>(model_.output_width(), INFINITY)},
      initial_parameters_(initial_network.GetAveragedParameters()) {
  if (model_.is_linear()) return;
  Minibatch minibatch(initial_network.model().encoding.GetMinibatchShape(), options.batch_size);
  const int64_t minibatch_count =
      std::clamp<int64_t>(kMaxRehearsalBytes / GetMinibatchBytes(minibatch), 1,
                          std::min(kMaxMinibatchCount, options.step_count));
  for (int64_t i = 0; i < minibatch_count; ++i) {
    Random random(options.seed, kRehearsalStream, options.first_step + i);
    sampler.SampleMinibatch(/*member=*/0, Random(random.Next()), sampler.label_count(), minibatch);
    for (const InputSpec& input : model_.encoding.inputs) {
      if (input.role == InputSpec::kImage)
        DisplaceImages(model_.image_encoders[input.offset].input, random,
                       minibatch.images[input.offset]);
      for (int64_t row = 0; input.role == InputSpec::kNormalized && row < minibatch.row_count;
           ++row) {
        RandomizeInput(spaces.observation(input.field_index), input, initial_scaling,
                       sampler.normalization().scaling, random,
                       std::span(minibatch.inputs).subspan(row * minibatch.input_width));
      }
    }
    targets_.push_back(initial_network.ComputeOutputs(minibatch));
    minibatches_.push_back(minibatch);
  }
}

std::span<const float> Rehearsal::GetInitialParameters(int64_t member) const {
  return std::span(initial_parameters_)
      .subspan(member * model_.parameter_count(), model_.parameter_count());
}

RehearsalLoss Rehearsal::PrepareLoss(int64_t member, int64_t step, Minibatch& minibatch) const {
  const int64_t index = step % std::ssize(minibatches_);
  minibatch = minibatches_[index];
  const int64_t target_count = minibatch.row_count * model_.output_width();
  minibatch.targets.assign_range(
      std::span(targets_[index]).subspan(member * target_count, target_count));
  return {.model = model_, .bounds = bounds_, .minibatch = minibatch, .weight = weight_};
}

}  // namespace daggerfleet
