#include "daggerfleet/server/learner/memory_estimate.h"

#include <algorithm>

#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/dataset/minibatch_sampler.h"
#include "daggerfleet/server/learner/model/model_spec.h"
#include "daggerfleet/server/learner/trainers/rehearsal.h"

namespace daggerfleet {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
constexpr int64_t kDoubleBytes = sizeof(double);

// The copies of the parameters. The optimizer's state and a checkpoint each have four. At the peak
// there are three checkpoints: an unsaved one, and a new one before and after serialization.
constexpr int64_t kTrainingCopies = 4 + 3 * 4;
// A loaded policy has its file, its tensors and their packed form.
constexpr int64_t kCopiesPerPolicy = 3;
constexpr int64_t kLoadedPolicies = 3;  // The new version, the previous one, and the best.
// The file that is being committed, and the one that is being sent to workers.
constexpr int64_t kPublishedCopies = 2;
// The initial weights, and a rehearsal's network and its parameters.
constexpr int64_t kInitialWeightCopies = 1 + 4 + 1;

// Policy::Run() passes at most this many bytes of observations, or rows of images, at a time.
constexpr int64_t kInferenceBatchBytes = 8 * kMiB;
constexpr int64_t kImageInferenceRows = 8;
// The rows on which a version's loss or its thresholds are measured.
constexpr int64_t kMaxEvaluatedRows = 1024;
constexpr int64_t kMaxRecentObservationBytes = 32 * kMiB;
constexpr int64_t kRidgeBlockRows = 1024;

// Returns the number of floats that one member's forward pass computes for one row.
int64_t CountActivations(const ModelSpec& model) {
  int64_t count = model.GetFeatureMapElementCount() + model.layers.front().input_width;
  for (const ImageEncoder& encoder : model.image_encoders) count += encoder.input.size();
  for (const DenseLayer& layer : model.layers) count += 2 * layer.output_width;
  return count;
}

// Returns the size of the widest tensor of one member's forward pass for one row.
int64_t FindWidestActivation(const ModelSpec& model) {
  int64_t width = 0;
  for (const ImageEncoder& encoder : model.image_encoders) {
    for (const EncoderStage& stage : encoder.stages) width = std::max(width, stage.output.size());
  }
  for (const DenseLayer& layer : model.layers) width = std::max(width, layer.output_width);
  return width;
}

// ONNX Runtime keeps the tensors of a policy's largest call.
int64_t EstimateInferenceBytes(const ModelSpec& model, int64_t observation_bytes) {
  const int64_t row_count =
      std::clamp<int64_t>(kInferenceBatchBytes / observation_bytes, 1,
                          model.is_convolutional() ? kImageInferenceRows : kMaxEvaluatedRows);
  const int64_t float_count =
      2 * (model.member_count * FindWidestActivation(model) + model.encoding.normalized_width);
  return row_count * (observation_bytes + kFloatBytes * float_count);
}

MemoryEstimate EstimateTrainerMemory(const v1::Config& config, const ModelSpec& model) {
  const int64_t batch_size = config.learner().batch_size();
  if (model.family == ModelFamily::kSvm)
    return {.bytes_per_thread = 2 * kFloatBytes * batch_size * model.encoding.normalized_width};
  if (model.family == ModelFamily::kRidge) {
    const int64_t width = model.encoding.vector_width + model.encoding.target_width();
    const int64_t matrix_bytes = kDoubleBytes * width * width;
    // A fit copies its member's matrix, builds the normal equations, and factors them.
    return {.fixed_bytes = model.member_count * matrix_bytes,
            .bytes_per_thread = 4 * matrix_bytes + kFloatBytes * kRidgeBlockRows * width};
  }
  // The backward pass adds a gradient for each activation, and two for each parameter.
  return {.bytes_per_thread =
              2 * kFloatBytes * (batch_size * CountActivations(model) + model.parameter_count())};
}

}  // namespace

MemoryEstimate EstimateLearnerMemory(const store::RunDefinition& run) {
  const ModelSpec model = MakeModelSpec(run.config().model(), run.spaces()).value();
  const int64_t parameter_bytes = kFloatBytes * model.member_count * model.parameter_count();
  const int64_t observation_bytes = GetObservationSize(run.spaces());
  MemoryEstimate estimate = EstimateTrainerMemory(run.config(), model);
  estimate.fixed_bytes +=
      (kTrainingCopies + kLoadedPolicies * kCopiesPerPolicy + kPublishedCopies) * parameter_bytes +
      kLoadedPolicies * EstimateInferenceBytes(model, observation_bytes) +
      MinibatchSampler::EstimateBytes(run.spaces(), model.encoding) +
      2 * observation_bytes;  // A row that is being read, before and after decoding.
  if (run.config().gate().has_ask_rate())
    estimate.fixed_bytes += std::clamp(kMaxRecentObservationBytes, observation_bytes,
                                       kMaxEvaluatedRows * observation_bytes);
  if (run.has_initial_model()) {
    estimate.fixed_bytes += kInitialWeightCopies * parameter_bytes + kMaxRehearsalBytes;
    // Without convolutions, a rehearsal has its own buffers.
    if (!model.is_convolutional()) estimate.bytes_per_thread *= 2;
  }
  return estimate;
}

int64_t EstimateUploadMemory(int64_t file_bytes) { return (kCopiesPerPolicy + 1) * file_bytes; }

}  // namespace daggerfleet
