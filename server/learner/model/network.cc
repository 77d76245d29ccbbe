#include "daggerfleet/server/learner/model/network.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "ATen/ops/addmm.h"
#include "ATen/ops/batch_norm.h"
#include "ATen/ops/cat.h"
#include "ATen/ops/conv2d.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/max_pool2d.h"
#include "ATen/ops/silu.h"
#include "ATen/ops/stack.h"
#include "ATen/ops/zeros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/learner/model/tensor_util.h"

namespace daggerfleet {
namespace {

// Indices into the first axis of the network's state. Checkpoints depend on this order.
enum StateArray : uint8_t { kWeights, kAverage, kMomentum, kVariance, kStateArrayCount };

constexpr double kBatchNormMomentum = 0.1;
constexpr int64_t kFloatsPerCacheLine = 16;

std::vector<float> ToVector(const at::Tensor& tensor) {
  const at::Tensor contiguous = tensor.cpu().contiguous();
  const float* data = contiguous.const_data_ptr<float>();
  return {data, data + contiguous.numel()};
}

// `parameters` must be all zeros.
void InitializeMember(const ModelSpec& model, Random random, float* parameters) {
  const auto fill_uniform = [&](int64_t begin, int64_t end, double bound) {
    for (int64_t i = begin; i < end; ++i)
      parameters[i] = static_cast<float>(random.Uniform(-bound, bound));
  };
  for (const ImageEncoder& encoder : model.image_encoders) {
    for (const EncoderStage& stage : encoder.stages) {
      if (stage.has_convolution()) {
        fill_uniform(stage.weight_offset, stage.bias_offset(),
                     std::sqrt(3 / static_cast<double>(stage.fan_in())));
      } else if (stage.kind == EncoderStage::kBatchNorm) {
        const int64_t channels = stage.output.channels;
        const int64_t variance_offset = model.weight_count() + stage.statistics_offset + channels;
        std::fill_n(parameters + stage.weight_offset, channels, 1.F);
        std::fill_n(parameters + variance_offset, channels, 1.F);
      }
    }
  }
  if (model.is_linear()) return;
  for (const DenseLayer& layer : model.layers)
    fill_uniform(layer.weight_offset, layer.bias_offset(), 1 / std::sqrt(layer.input_width));
}

at::Tensor ApplyActivation(Activation activation, const at::Tensor& values) {
  switch (activation) {
    case Activation::kSilu:
      return at::silu(values);
    case Activation::kTanh:
      return values.tanh();
    case Activation::kRelu:
      return values.relu();
    case Activation::kNone:
      break;
  }
  return values;
}

// LibTorch's dropout uses one generator for all threads, so its results are not reproducible. This
// one draws a byte for each element, which rounds `rate` to a multiple of 1/256.
at::Tensor ApplyDropout(const at::Tensor& values, float rate, Random& random) {
  std::vector<uint8_t> noise((values.numel() + 7) / 8 * 8);
  for (size_t i = 0; i < noise.size(); i += 8) {
    const uint64_t bits = random.Next();
    std::memcpy(&noise[i], &bits, 8);
  }
  noise.resize(values.numel());
  const double threshold = std::round(256 * rate);
  return values.mul(ToTensor<uint8_t>(noise, values.sizes(), values.device())
                        .to(at::kFloat)
                        .ge_(threshold)
                        .mul_(256 / (256 - threshold)));
}

struct PassOptions {
  bool computes_gradient = false;
  bool applies_dropout = false;
  bool updates_batch_norm = false;
};

constexpr PassOptions kInferencePass;
constexpr PassOptions kRehearsalPass{.computes_gradient = true};
// The statistics of a few similar frames would replace those that the weights depend on.
constexpr PassOptions kFineTuningPass{.computes_gradient = true, .applies_dropout = true};
constexpr PassOptions kTrainingPass{
    .computes_gradient = true, .applies_dropout = true, .updates_batch_norm = true};

// One member's pass over one minibatch.
class ForwardPass {
 public:
  ForwardPass(const ModelSpec& model, at::Tensor parameters, PassOptions options)
      : model_(model), parameters_(std::move(parameters)), options_(options) {}

  // Returns [rows, output width].
  at::Tensor ComputeOutputs(const Minibatch& minibatch) {
    std::vector<at::Tensor> inputs;
    if (const int64_t width = model_.encoding.vector_width; width > 0) {
      inputs.push_back(
          ToTensor<float>(minibatch.inputs, {minibatch.row_count, width}, parameters_.device()));
    }
    for (size_t i = 0; i < model_.image_encoders.size(); ++i)
      inputs.push_back(EncodeImages(model_.image_encoders[i], minibatch.images[i]));
    at::Tensor values = inputs.size() == 1 ? inputs.front() : at::cat(inputs, 1);
    Random random(minibatch.dropout_seed);
    for (const DenseLayer& layer : model_.layers) {
      if (options_.applies_dropout && layer.dropout_rate > 0)
        values = ApplyDropout(values, layer.dropout_rate, random);
      values = at::addmm(MakeLeaf(layer.bias_offset(), {layer.output_width}), values,
                         MakeLeaf(layer.weight_offset, {layer.input_width, layer.output_width}));
      values = ApplyActivation(layer.activation, values);
    }
    return values;
  }

  // Returns the gradient of `loss` with respect to the trainable weights, in their layout.
  at::Tensor Backpropagate(const at::Tensor& loss) const {
    loss.backward();
    const at::Tensor gradient = at::empty({model_.weight_count()}, parameters_.options());
    for (const auto& [offset, leaf] : leaves_)
      gradient.narrow(0, offset, leaf.numel()).view_as(leaf).copy_(leaf.grad());
    return gradient;
  }

 private:
  // Shares memory with the parameters but is not their view in autograd, so that the backward pass
  // never creates a gradient for the whole array.
  at::Tensor SliceParameters(int64_t offset, at::IntArrayRef shape) const {
    return parameters_.narrow(0, offset, c10::multiply_integers(shape)).view(shape).variable_data();
  }

  // Returns a slice whose gradient Backpropagate() collects.
  at::Tensor MakeLeaf(int64_t offset, at::IntArrayRef shape) {
    return leaves_
        .emplace_back(offset,
                      SliceParameters(offset, shape).requires_grad_(options_.computes_gradient))
        .second;
  }

  at::Tensor ApplyConvolution(const EncoderStage& stage, at::Tensor maps) {
    int64_t stride = stage.stride;
    if (stage.kernel_size == 1 && stride > 1) {
      // For some channel counts, oneDNN's gradient of a strided 1x1 convolution overflows its
      // buffer. Subsampling first is equivalent.
      maps = maps.slice(2, 0, {}, stride)
                 .slice(3, 0, {}, stride)
                 .contiguous(at::MemoryFormat::ChannelsLast);
      stride = 1;
    }
    const int64_t channels = stage.output.channels;
    const at::Tensor filters =
        MakeLeaf(stage.weight_offset,
                 {channels, stage.kernel_size, stage.kernel_size, stage.input_channels});
    return at::conv2d(maps, filters.permute({0, 3, 1, 2}),
                      MakeLeaf(stage.bias_offset(), {channels}), stride, stage.padding);
  }

  at::Tensor ApplyBatchNorm(const EncoderStage& stage, const at::Tensor& maps) {
    const int64_t channels = stage.output.channels;
    const int64_t mean_offset = model_.weight_count() + stage.statistics_offset;
    return at::batch_norm(
        maps, MakeLeaf(stage.weight_offset, {channels}), MakeLeaf(stage.bias_offset(), {channels}),
        SliceParameters(mean_offset, {channels}),
        SliceParameters(mean_offset + channels, {channels}), options_.updates_batch_norm,
        kBatchNormMomentum, kBatchNormEpsilon, /*cudnn_enabled=*/true);
  }

  // The feature maps stay in channels-last memory format, for which convolutions are fastest.
  at::Tensor EncodeImages(const ImageEncoder& encoder, std::span<const uint8_t> pixels) {
    const FeatureMapShape& shape = encoder.input;
    at::Tensor maps =
        ToTensor(pixels, {-1, shape.height, shape.width, shape.channels}, parameters_.device())
            .to(at::kFloat)
            .sub_(kPixelCenter)
            .mul_(kPixelGain)
            .permute({0, 3, 1, 2});
    at::Tensor residual_input;
    for (const EncoderStage& stage : encoder.stages) {
      switch (stage.kind) {
        case EncoderStage::kConvolution:
          maps = ApplyConvolution(stage, maps);
          break;
        case EncoderStage::kMaxPool:
          maps = at::max_pool2d(maps, stage.kernel_size, stage.stride);
          break;
        case EncoderStage::kBatchNorm:
          maps = ApplyBatchNorm(stage, maps);
          break;
        case EncoderStage::kActivation:
          maps = ApplyActivation(stage.activation, maps);
          break;
        case EncoderStage::kResidualStart:
          residual_input = maps;
          break;
        case EncoderStage::kResidualEnd:
          maps = maps.add(ApplyConvolution(stage, residual_input));
          break;
      }
    }
    return maps.permute({0, 2, 3, 1}).flatten(1);
  }

  const ModelSpec& model_;
  const at::Tensor parameters_;
  const PassOptions options_;
  std::vector<std::pair<int64_t, at::Tensor>> leaves_;  // Each with its offset in the parameters.
};

at::Tensor ComputeLossGradient(const ModelSpec& model, const at::Tensor& parameters,
                               const Minibatch& minibatch, const TargetBounds& bounds,
                               const TrainingProgress& progress, PassOptions options) {
  ForwardPass pass(model, parameters, options);
  const at::Tensor outputs = pass.ComputeOutputs(minibatch);
  const at::Tensor targets = ToTensor<float>(
      minibatch.targets, {minibatch.row_count, model.encoding.target_width()}, outputs.device());
  return pass.Backpropagate(
      model.head->ComputeLoss({.outputs = outputs,
                               .targets = targets.nan_to_num(0),
                               .has_label = targets.isnan().logical_not().to(at::kFloat),
                               .bounds = bounds,
                               .progress = progress}));
}

}  // namespace

struct Network::Tensors {
  // The last axis is padded, so that each member's arrays start on a cache line.
  at::Tensor storage;
  // [kStateArrayCount, members, parameters]: a view of `storage` without the padding.
  at::Tensor state;
};

Network::Network(ModelSpec model, int64_t seed, v1::Config::Device device)
    : model_(std::move(model)), tensors_(std::make_unique<Tensors>()) {
  const int64_t cache_line_count =
      (model_.parameter_count() + kFloatsPerCacheLine - 1) / kFloatsPerCacheLine;
  tensors_->storage =
      at::zeros({kStateArrayCount, model_.member_count, cache_line_count * kFloatsPerCacheLine},
                at::TensorOptions(device == v1::Config::CUDA ? at::kCUDA : at::kCPU));
  tensors_->state = tensors_->storage.slice(2, 0, model_.parameter_count());
  Reset(seed);
}

void Network::Reset(int64_t seed) {
  tensors_->storage.zero_();
  for (int64_t member = 0; member < model_.member_count; ++member) {
    const at::Tensor parameters = at::zeros({model_.parameter_count()});
    InitializeMember(model_, Random(seed, member), parameters.mutable_data_ptr<float>());
    for (const StateArray array : {kWeights, kAverage})
      tensors_->state[array][member].copy_(parameters);
  }
}

void Network::SetParameters(std::span<const float> parameters) {
  const at::Tensor members = ToTensor(parameters, {-1, model_.parameter_count()}, at::kCPU);
  tensors_->storage.zero_();
  for (int64_t member = 0; member < model_.member_count; ++member) {
    for (const StateArray array : {kWeights, kAverage})
      tensors_->state[array][member].copy_(members[member % members.size(0)]);
  }
}

Network::~Network() = default;

MemberState Network::GetMemberState(int64_t member) {
  const at::Tensor& state = tensors_->state;
  const auto get_array = [&](StateArray array) {
    return state.mutable_data_ptr<float>() + array * state.stride(0) + member * state.stride(1);
  };
  return {get_array(kWeights), get_array(kAverage), get_array(kMomentum), get_array(kVariance)};
}

void Network::TrainStep(int64_t member, const Minibatch& minibatch, const TargetBounds& bounds,
                        const TrainingProgress& progress, const OptimizerStep& step,
                        const std::optional<RehearsalLoss>& rehearsal) {
  const at::Tensor state = tensors_->state.select(1, member);
  const at::Tensor trainable = state.narrow(1, 0, model_.weight_count());
  // The gradient's memory is reused for its square, and then for the denominator.
  const at::Tensor gradient =
      ComputeLossGradient(model_, state[kWeights], minibatch, bounds, progress,
                          rehearsal ? kFineTuningPass : kTrainingPass);
  if (rehearsal) {
    gradient.add_(ComputeLossGradient(rehearsal->model, state[kWeights], rehearsal->minibatch,
                                      rehearsal->bounds, progress, kRehearsalPass),
                  rehearsal->weight);
  }
  trainable[kMomentum].lerp_(gradient, 1 - kAdamBeta1);
  trainable[kVariance].lerp_(gradient.mul_(gradient), 1 - kAdamBeta2);
  const at::Tensor denominator =
      gradient.copy_(trainable[kVariance]).mul_(step.variance_gain).sqrt_().add_(kAdamEpsilon);
  trainable[kWeights]
      .mul_(step.decay_factor)
      .addcdiv_(trainable[kMomentum], denominator, -step.step_size);
  // The average includes the running statistics.
  state[kAverage].lerp_(state[kWeights], step.average_rate);
}

std::vector<float> Network::ComputeGradient(int64_t member, const Minibatch& minibatch,
                                            const TargetBounds& bounds,
                                            const TrainingProgress& progress) {
  return ToVector(ComputeLossGradient(model_, tensors_->state[kWeights][member], minibatch, bounds,
                                      progress, kTrainingPass));
}

std::vector<float> Network::ComputeOutputs(const Minibatch& minibatch) const {
  std::vector<at::Tensor> outputs;
  outputs.reserve(model_.member_count);
  for (int64_t member = 0; member < model_.member_count; ++member) {
    ForwardPass pass(model_, tensors_->state[kAverage][member], kInferencePass);
    outputs.push_back(pass.ComputeOutputs(minibatch));
  }
  return ToVector(at::stack(outputs));
}

std::vector<float> Network::GetAveragedParameters() const {
  return ToVector(tensors_->state[kAverage]);
}

bool Network::IsFinite() const { return std::isfinite(tensors_->storage.sum().item<float>()); }

void Network::Rescale(const AffineMap& new_to_old_inputs, const AffineMap& old_to_new_outputs) {
  const auto to_tensor = [&](std::span<const float> values) {
    return ToTensor(values, {std::ssize(values)}, tensors_->state.device());
  };
  for (const StateArray array : {kWeights, kAverage}) {
    const at::Tensor parameters = tensors_->state[array];
    const auto get_weights = [&](const DenseLayer& layer) {
      return parameters.slice(1, layer.weight_offset, layer.bias_offset())
          .unflatten(1, {layer.input_width, layer.output_width});
    };
    const auto get_bias = [&](const DenseLayer& layer) {
      return parameters.slice(1, layer.bias_offset(), layer.end_offset());
    };
    if (const int64_t width = model_.encoding.normalized_width; width > 0) {
      const DenseLayer& layer = model_.layers.front();
      const at::Tensor weights = get_weights(layer).narrow(1, 0, width);
      get_bias(layer).add_(weights.mul(to_tensor(new_to_old_inputs.shift).unsqueeze(1)).sum(1));
      weights.mul_(to_tensor(new_to_old_inputs.gain).unsqueeze(1));
    }
    if (model_.encoding.targets.front().standardize) {
      const DenseLayer& layer = model_.layers.back();
      const at::Tensor gain = to_tensor(old_to_new_outputs.gain);
      get_weights(layer).mul_(gain);
      get_bias(layer).mul_(gain).add_(to_tensor(old_to_new_outputs.shift));
    }
  }
}

std::vector<float> Network::SaveState() const { return ToVector(tensors_->state); }

absl::Status Network::RestoreState(std::span<const float> state) {
  if (std::ssize(state) != tensors_->state.numel()) {
    return absl::DataLossError(
        absl::StrFormat("the checkpoint does not match the run's model: expected %d values, got %d",
                        tensors_->state.numel(), state.size()));
  }
  tensors_->state.copy_(ToTensor(state, tensors_->state.sizes(), at::kCPU));
  return absl::OkStatus();
}

}  // namespace daggerfleet
