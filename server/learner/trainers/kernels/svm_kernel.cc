#include "daggerfleet/server/learner/trainers/kernels/svm_kernel.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "daggerfleet/server/learner/model/heads/hinge_head.h"

// Highway compiles this file once for each instruction set, except for the part under HWY_ONCE.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "daggerfleet/server/learner/trainers/kernels/svm_kernel.cc"
// clang-format off
#include "daggerfleet/server/learner/trainers/kernels/targets.h"
#include "hwy/foreach_target.h"
#include "daggerfleet/server/learner/trainers/kernels/simd-inl.h"
#include "hwy/cache_control.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace daggerfleet::HWY_NAMESPACE {
namespace {

// Writes the gradient of one row's hinge loss with respect to its margins. Returns false if no
// margin is violated, in which case the gradient is 0.
bool ComputeHingeGradient(int64_t class_count, std::span<const float> targets,
                          std::span<const float> margins, std::span<float> gradient) {
  std::ranges::fill(gradient, 0.F);
  const int64_t pair_count = HingeHead::GetPairCount(class_count);
  bool has_violation = false;
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    if (std::isnan(targets[i])) continue;
    const auto label = static_cast<int64_t>(targets[i]);
    for (int64_t other = 0; other < class_count; ++other) {
      if (other == label) continue;
      const int64_t output =
          i * pair_count + HingeHead::GetPairIndex(std::min(label, other), std::max(label, other));
      const float sign = label < other ? 1 : -1;
      if (sign * margins[output] >= 1) continue;
      gradient[output] = -sign;
      has_violation = true;
    }
  }
  return has_violation;
}

// `step` and `state` are copies, so that the stores cannot alias them.
void ApplySvmStepImpl(const ModelSpec& model, const Minibatch& minibatch, OptimizerStep step,
                      MemberState state) {
  const int64_t output_width = model.output_width();
  const int64_t input_width = minibatch.input_width;
  const int64_t target_count = model.encoding.target_width();
  const int64_t class_count = GetClassCount(model.head->action());
  const int64_t bias_offset = model.layers.front().bias_offset();
  float* const weights = state.weights;
  float* const bias = weights + bias_offset;
  std::vector<float> margins(output_width);
  std::vector<float> gradient(output_width);
  for (int64_t row = 0; row < minibatch.row_count; ++row) {
    const auto inputs = std::span(minibatch.inputs).subspan(row * input_width, input_width);
    const std::span<const int32_t> active = minibatch.active_indices[row];
    if (row + 1 < minibatch.row_count) hwy::Prefetch(minibatch.active_indices[row + 1].data());
    ForEachVector(output_width, [&](auto load, auto store) HWY_ATTR {
      // Two accumulators halve the chain of dependent additions.
      Vector even_sum = load(bias);
      Vector odd_sum =
          active.size() % 2 == 1 ? load(weights + active.back() * output_width) : hn::Zero(kTag);
      for (size_t k = 0; k + 1 < active.size(); k += 2) {
        even_sum = hn::Add(even_sum, load(weights + active[k] * output_width));
        odd_sum = hn::Add(odd_sum, load(weights + active[k + 1] * output_width));
      }
      for (int64_t i = 0; i < input_width; ++i)
        odd_sum = hn::MulAdd(Splat(inputs[i]), load(weights + i * output_width), odd_sum);
      store(hn::Add(even_sum, odd_sum), margins.data());
    });
    const auto targets = std::span(minibatch.targets).subspan(row * target_count, target_count);
    if (!ComputeHingeGradient(class_count, targets, margins, gradient)) continue;
    // A row violates few margins, so scalar updates of their columns are faster than vector ones.
    for (int64_t output = 0; output < output_width; ++output) {
      if (gradient[output] == 0) continue;
      const float increment = -step.step_size * gradient[output];
      float* const column = weights + output;
      for (const int32_t index : active) column[index * output_width] += increment;
      for (int64_t i = 0; i < input_width; ++i) column[i * output_width] += increment * inputs[i];
      bias[output] += increment;
    }
  }
  const auto decay_and_average = [&](int64_t offset, int64_t count, float decay_factor) HWY_ATTR {
    ForEachVector(count, [&](auto load, auto store) HWY_ATTR {
      const Vector decayed = hn::Mul(load(weights + offset), Splat(decay_factor));
      const Vector average = load(state.average + offset);
      store(decayed, weights + offset);
      store(Lerp(average, decayed, step.average_rate), state.average + offset);
    });
  };
  decay_and_average(0, bias_offset, step.decay_factor);
  decay_and_average(bias_offset, output_width, 1);
}

}  // namespace
}  // namespace daggerfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace daggerfleet {

HWY_EXPORT(ApplySvmStepImpl);

void ApplySvmStep(const ModelSpec& model, const Minibatch& minibatch, const OptimizerStep& step,
                  const MemberState& state) {
  HWY_DYNAMIC_DISPATCH(ApplySvmStepImpl)(model, minibatch, step, state);
}

}  // namespace daggerfleet
#endif  // HWY_ONCE
