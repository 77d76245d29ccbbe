#include "daggerfleet/server/learner/trainers/kernels/mlp_kernel.h"

#include <algorithm>
#include <cmath>
#include <variant>

// Highway compiles this file once for each instruction set, except for the part under HWY_ONCE.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "daggerfleet/server/learner/trainers/kernels/mlp_kernel.cc"
// clang-format off
#include "daggerfleet/server/learner/trainers/kernels/targets.h"
#include "hwy/foreach_target.h"
#include "daggerfleet/server/learner/trainers/kernels/simd-inl.h"
#include "hwy/contrib/math/math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace daggerfleet::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector Sigmoid(Vector x) {
  const Vector exponent = hn::Clamp(hn::Neg(x), Splat(-60), Splat(60));
  return hn::Div(Splat(1), hn::Add(Splat(1), hn::Exp(kTag, exponent)));
}

// Applies `activation` to `values` in place, and writes its derivative at each value.
void ApplyActivation(Activation activation, int64_t count, float* values, float* derivatives) {
  ForEachVector(count, [&](auto load, auto store) HWY_ATTR {
    const Vector x = load(values);
    if (activation == Activation::kSilu) {
      const Vector sigmoid = Sigmoid(x);
      const Vector y = hn::Mul(x, sigmoid);
      store(y, values);
      store(hn::MulAdd(y, hn::Sub(Splat(1), sigmoid), sigmoid), derivatives);
    } else if (activation == Activation::kTanh) {
      const Vector y = hn::MulSub(Splat(2), Sigmoid(hn::Add(x, x)), Splat(1));
      store(y, values);
      store(hn::NegMulAdd(y, y, Splat(1)), derivatives);
    } else {
      store(hn::ZeroIfNegative(x), values);
      store(hn::IfThenElseZero(hn::Gt(x, Splat(0)), Splat(1)), derivatives);
    }
  });
}

// The two functions below write `scale` times the gradient of one row's summed loss with respect
// to its outputs. A target is NaN if it is masked.

void ComputeHuberGradient(float delta, const TargetBounds& bounds, float scale,
                          int64_t target_count, const float* outputs, const float* targets,
                          float* gradient) {
  ForEachVector(target_count, [&](auto load, auto store) HWY_ATTR {
    const Vector target = load(targets);
    // If the target is at a bound, errors beyond that bound are clamped to 0.
    const Vector min = hn::IfThenZeroElse(hn::Le(target, load(bounds.low.data())), Splat(-delta));
    const Vector max = hn::IfThenZeroElse(hn::Ge(target, load(bounds.high.data())), Splat(delta));
    const Vector error = hn::IfThenZeroElse(hn::IsNaN(target), hn::Sub(load(outputs), target));
    store(hn::Mul(hn::Clamp(error, min, max), Splat(scale)), gradient);
  });
}

void ComputeCrossEntropyGradient(const FusedCrossEntropyLoss& loss, float scale,
                                 int64_t target_count, const float* logits, const float* targets,
                                 float* gradient) {
  const int64_t class_count = loss.class_count;
  for (int64_t i = 0; i < target_count; ++i, logits += class_count, gradient += class_count) {
    if (std::isnan(targets[i])) {
      std::fill_n(gradient, class_count, 0.F);
      continue;
    }
    // The gradient is softmax(logits) - one_hot(target).
    const float* mask = &loss.class_mask[i * class_count];
    for (int64_t k = 0; k < class_count; ++k) gradient[k] = logits[k] + mask[k];
    const float max_logit = *std::max_element(gradient, gradient + class_count);
    ForEachVector(class_count, [&](auto load, auto store) HWY_ATTR {
      store(hn::Exp(kTag, hn::Max(hn::Sub(load(gradient), Splat(max_logit)), Splat(-80))),
            gradient);
    });
    float sum = 0;
    for (int64_t k = 0; k < class_count; ++k) sum += gradient[k];
    for (int64_t k = 0; k < class_count; ++k) gradient[k] *= scale / sum;
    gradient[static_cast<int64_t>(targets[i])] -= scale;
  }
}

const float* GetLayerInput(const Minibatch& minibatch, const MlpWorkspace& workspace,
                           size_t layer_index) {
  return layer_index == 0 ? minibatch.inputs.data() : workspace.activations[layer_index - 1].data();
}

void RunForwardPass(const ModelSpec& model, const Minibatch& minibatch, const float* weights,
                    MlpWorkspace& workspace) {
  for (size_t i = 0; i < model.layers.size(); ++i) {
    const DenseLayer& layer = model.layers[i];
    MultiplyMatrices({.a = GetLayerInput(minibatch, workspace, i),
                      .a_row_stride = layer.input_width,
                      .a_column_stride = 1,
                      .b = weights + layer.weight_offset,
                      .bias = weights + layer.bias_offset(),
                      .c = workspace.activations[i].data(),
                      .rows = minibatch.row_count,
                      .depth = layer.input_width,
                      .columns = layer.output_width});
    if (layer.activation != Activation::kNone) {
      ApplyActivation(layer.activation, minibatch.row_count * layer.output_width,
                      workspace.activations[i].data(), workspace.deltas[i].data());
    }
  }
}

// Sets the last layer's deltas.
void ComputeOutputGradient(const ModelSpec& model, const TargetBounds& bounds,
                           const Minibatch& minibatch, MlpWorkspace& workspace) {
  const int64_t target_count = model.encoding.target_width();
  const int64_t output_width = model.output_width();
  const float scale = 1 / static_cast<float>(minibatch.row_count * target_count);
  for (int64_t row = 0; row < minibatch.row_count; ++row) {
    const float* outputs = &workspace.activations.back()[row * output_width];
    const float* targets = &minibatch.targets[row * target_count];
    float* gradient = &workspace.deltas.back()[row * output_width];
    if (const auto* huber = std::get_if<FusedHuberLoss>(&workspace.loss)) {
      ComputeHuberGradient(huber->delta, bounds, scale, target_count, outputs, targets, gradient);
    } else {
      ComputeCrossEntropyGradient(std::get<FusedCrossEntropyLoss>(workspace.loss), scale,
                                  target_count, outputs, targets, gradient);
    }
  }
}

// Computes the deltas of layer `index` - 1 from those of layer `index`.
void PropagateDeltas(const DenseLayer& layer, size_t index, int64_t row_count, const float* weights,
                     MlpWorkspace& workspace) {
  const float* matrix = weights + layer.weight_offset;
  for (int64_t output = 0; output < layer.output_width; ++output) {
    for (int64_t input = 0; input < layer.input_width; ++input) {
      workspace.transposed_weights[output * layer.input_width + input] =
          matrix[input * layer.output_width + output];
    }
  }
  // The layer's input is no longer needed, so its buffer receives the gradient for that input.
  float* input_gradient = workspace.activations[index - 1].data();
  MultiplyMatrices({.a = workspace.deltas[index].data(),
                    .a_row_stride = layer.output_width,
                    .a_column_stride = 1,
                    .b = workspace.transposed_weights.data(),
                    .c = input_gradient,
                    .rows = row_count,
                    .depth = layer.output_width,
                    .columns = layer.input_width});
  float* previous_deltas = workspace.deltas[index - 1].data();
  ForEachVector(row_count * layer.input_width, [&](auto load, auto store) HWY_ATTR {
    store(hn::Mul(load(input_gradient), load(previous_deltas)), previous_deltas);
  });
}

void RunBackwardPass(const ModelSpec& model, const Minibatch& minibatch, const float* weights,
                     MlpWorkspace& workspace) {
  for (size_t i = model.layers.size(); i-- > 0;) {
    const DenseLayer& layer = model.layers[i];
    const float* deltas = workspace.deltas[i].data();
    // The weights' gradient is transpose(input) * deltas.
    MultiplyMatrices({.a = GetLayerInput(minibatch, workspace, i),
                      .a_row_stride = 1,
                      .a_column_stride = layer.input_width,
                      .b = deltas,
                      .c = &workspace.gradient[layer.weight_offset],
                      .rows = layer.input_width,
                      .depth = minibatch.row_count,
                      .columns = layer.output_width});
    // The bias's gradient is the column sums of the deltas: a product with a row of ones.
    constexpr float kOne = 1;
    MultiplyMatrices({.a = &kOne,
                      .a_row_stride = 0,
                      .a_column_stride = 0,
                      .b = deltas,
                      .c = &workspace.gradient[layer.bias_offset()],
                      .rows = 1,
                      .depth = minibatch.row_count,
                      .columns = layer.output_width});
    if (i > 0) PropagateDeltas(layer, i, minibatch.row_count, weights, workspace);
  }
}

void ComputeMlpGradientImpl(const ModelSpec& model, const TargetBounds& bounds,
                            const Minibatch& minibatch, const float* weights,
                            MlpWorkspace& workspace) {
  RunForwardPass(model, minibatch, weights, workspace);
  ComputeOutputGradient(model, bounds, minibatch, workspace);
  RunBackwardPass(model, minibatch, weights, workspace);
}

// `step` and `state` are copies, so that the stores cannot alias them.
void ApplyAdamStepImpl(OptimizerStep step, std::span<const float> gradients, MemberState state) {
  ForEachVector(std::ssize(gradients), [&](auto load, auto store) HWY_ATTR {
    const Vector gradient = load(gradients.data());
    const Vector momentum = Lerp(load(state.momentum), gradient, 1 - kAdamBeta1);
    const Vector variance = Lerp(load(state.variance), hn::Mul(gradient, gradient), 1 - kAdamBeta2);
    const Vector denominator =
        hn::Add(hn::Sqrt(hn::Mul(variance, Splat(step.variance_gain))), Splat(kAdamEpsilon));
    const Vector weights = hn::NegMulAdd(Splat(step.step_size), hn::Div(momentum, denominator),
                                         hn::Mul(load(state.weights), Splat(step.decay_factor)));
    store(momentum, state.momentum);
    store(variance, state.variance);
    store(weights, state.weights);
    store(Lerp(load(state.average), weights, step.average_rate), state.average);
  });
}

}  // namespace
}  // namespace daggerfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace daggerfleet {

HWY_EXPORT(ComputeMlpGradientImpl);
HWY_EXPORT(ApplyAdamStepImpl);

MlpWorkspace::MlpWorkspace(const ModelSpec& model, int64_t row_count)
    : loss(model.head->GetFusedLoss().value()), gradient(model.parameter_count()) {
  for (const DenseLayer& layer : model.layers) {
    activations.emplace_back(row_count * layer.output_width);
    deltas.emplace_back(row_count * layer.output_width);
    // The first layer's weights are never transposed.
    if (layer.weight_offset > 0) {
      transposed_weights.resize(
          std::max(std::ssize(transposed_weights), layer.input_width * layer.output_width));
    }
  }
}

void ComputeMlpGradient(const ModelSpec& model, const TargetBounds& bounds,
                        const Minibatch& minibatch, const float* weights, MlpWorkspace& workspace) {
  HWY_DYNAMIC_DISPATCH(ComputeMlpGradientImpl)(model, bounds, minibatch, weights, workspace);
}

void ApplyAdamStep(const OptimizerStep& step, std::span<const float> gradient,
                   const MemberState& state) {
  HWY_DYNAMIC_DISPATCH(ApplyAdamStepImpl)(step, gradient, state);
}

}  // namespace daggerfleet
#endif  // HWY_ONCE
