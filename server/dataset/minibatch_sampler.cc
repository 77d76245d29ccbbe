#include "daggerfleet/server/dataset/minibatch_sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/dataset/normalization_kernel.h"

namespace daggerfleet {
namespace {

// After this many labelled episodes, one in every kHoldoutInterval new episodes is held out.
constexpr int64_t kEpisodesBeforeHoldout = 40;
constexpr int64_t kHoldoutInterval = 20;
constexpr int64_t kReservoirRows = 256;
constexpr int64_t kImageReservoirRows = 64;
// A reservoir of large observations has fewer rows, but at least one.
constexpr int64_t kMaxReservoirBytes = 32 * kMiB;

// Rows are stored in float32 relative to each column's origin, so that a small signal on a large
// offset keeps its precision. At each of these row counts the origins become the medians so far,
// because a corrupt origin would destroy the precision of every row.
constexpr auto kOriginRowCounts = std::to_array<int64_t>({1, 3, 15, 127});

// Keys that separate this file's random streams from each other and from the learner's.
enum RandomStream : uint8_t { kBootstrapStream = 10, kReservoirStream, kDepthStream };

// Element k is P(X > k) for X ~ Poisson(1). The distribution is truncated at 5.
constexpr std::array kPoissonTail = {0.63212056, 0.26424112, 0.08030140, 0.01898816, 0.00365985};

// The size of a float32 or an int32 in a stored row.
constexpr int64_t kWordBytes = 4;

template <typename T>
const T* GetRowPart(const std::byte* row, int64_t offset) {
  return reinterpret_cast<const T*>(row + offset);
}

// Returns the median of each column of `part`, without missing values, or 0 if all are missing.
std::vector<double> ComputeMedians(std::span<const EncodedRow> rows,
                                   std::vector<double> EncodedRow::* part) {
  std::vector<double> medians((rows.front().*part).size());
  std::vector<double> values;
  for (size_t column = 0; column < medians.size(); ++column) {
    values.clear();
    for (const EncodedRow& row : rows) {
      if (const double value = (row.*part)[column]; !std::isnan(value)) values.push_back(value);
    }
    if (values.empty()) continue;
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::ranges::nth_element(values, middle);
    medians[column] = *middle;
  }
  return medians;
}

void SubtractOrigins(std::span<const double> values, std::span<const double> origins,
                     std::byte* output) {
  auto* const differences = reinterpret_cast<float*>(output);
  for (size_t i = 0; i < values.size(); ++i)
    differences[i] = static_cast<float>(values[i] - origins[i]);
}

// Both take values relative to the column origins.
bool HasCorruptInput(const Normalization& normalization, const float* inputs) {
  return std::ranges::any_of(normalization.corrupt_inputs, [&](const CorruptionThreshold& input) {
    return std::abs(inputs[input.column] - normalization.input_center[input.column]) >
           input.max_deviation;
  });
}

bool IsOutlierTarget(const Normalization& normalization, int64_t element, float target) {
  return std::abs(target - normalization.target_center[element]) >
         normalization.target_outlier_threshold[element];
}

int GetMaxBootstrapWeight(Bootstrap bootstrap) {
  if (bootstrap == Bootstrap::kNone) return 1;
  return bootstrap == Bootstrap::kOneOrTwo ? 2 : static_cast<int>(kPoissonTail.size());
}

int64_t GetReservoirCapacity(const v1::Spaces& spaces, const EncodingSpec& encoding) {
  const bool has_images = std::ranges::any_of(
      encoding.inputs, [](const InputSpec& input) { return input.resizer.has_value(); });
  return std::clamp<int64_t>(kMaxReservoirBytes / GetObservationSize(spaces), 1,
                             has_images ? kImageReservoirRows : kReservoirRows);
}

}  // namespace

MinibatchSampler::RowLayout::RowLayout(const v1::Spaces& spaces, const EncodingSpec& encoding)
    : targets_offset(kWordBytes * encoding.normalized_width),
      indices_offset(targets_offset + kWordBytes * encoding.target_width()) {
  int64_t max_active_indices = 0;
  int64_t depth_count = 0;
  int64_t image_bytes = 0;
  for (const InputSpec& input : encoding.inputs) {
    if (input.role == InputSpec::kImage) {
      (input.is_depth_image() ? depth_count : image_bytes) += input.width;
    } else if (input.role != InputSpec::kNormalized) {
      max_active_indices += GetElementCount(spaces.observation(input.field_index));
    }
  }
  depth_offset =
      indices_offset + (max_active_indices > 0 ? kWordBytes * (1 + max_active_indices) : 0);
  images_offset = depth_offset + kWordBytes * depth_count;
  // Padding keeps the floats of the next row aligned.
  row_bytes = images_offset + (image_bytes + kWordBytes - 1) / kWordBytes * kWordBytes;
}

MinibatchSampler::MinibatchSampler(const store::RunDefinition& run, EncodingSpec encoding,
                                   SamplingOptions options, MemoryBudget* budget)
    : run_(run),
      encoding_(std::move(encoding)),
      options_(options),
      shape_(encoding_.GetMinibatchShape()),
      layout_(run.spaces(), encoding_),
      max_bootstrap_weight_(GetMaxBootstrapWeight(options.bootstrap)),
      rows_(layout_.row_bytes, budget),
      inputs_(MakeInputColumns(run.spaces(), encoding_)),
      targets_(MakeTargetColumns(encoding_)),
      depth_images_(MakeDepthStatistics(encoding_)),
      label_sample_(GetReservoirCapacity(run.spaces(), encoding_), encoding_.target_width()),
      validation_sample_(label_sample_) {}

int64_t MinibatchSampler::EstimateBytes(const v1::Spaces& spaces, const EncodingSpec& encoding) {
  const int64_t column_count = encoding.normalized_width + encoding.target_width();
  const int64_t initial_row_bytes =
      RowLayout(spaces, encoding).row_bytes + kWordBytes * column_count;  // In float64.
  const int64_t reservoir_bytes = GetReservoirCapacity(spaces, encoding) *
                                  (GetObservationSize(spaces) + GetRowSize(spaces.action()));
  // The row buffer's last block is not charged to the budget.
  return ColumnStatistics::EstimateBytes(column_count) +
         kOriginRowCounts.back() * initial_row_bytes + 2 * reservoir_bytes + kMiB;
}

void MinibatchSampler::ClearRows() {
  rows_.Clear();
  inputs_.statistics.Clear();
  targets_.statistics.Clear();
  depth_images_ = MakeDepthStatistics(encoding_);
  weights_ = {};
  initial_rows_.clear();
  active_index_count_ = 0;
  normalization_ = {};
  is_episode_held_out_.clear();
  is_row_held_out_.clear();
  label_sample_.Clear();
  validation_sample_.Clear();
}

void MinibatchSampler::AddBatch(const v1::Batch& batch) {
  RowEncoder encoder(run_.spaces(), encoding_);
  const BatchColumns columns(run_.spaces(), batch);
  const FlagColumn labelled(batch, "labelled");
  const ScalarColumn<int64_t> episode_ids(batch, "episode");
  for (int64_t row = 0; row < batch.rows(); ++row) {
    if (!labelled[row]) continue;
    const Random random(run_.config().seed(), kReservoirStream, label_count());
    AddRow(encoder.EncodeRow(columns, row));
    label_sample_.AddRow(columns, row, random);
    const bool is_held_out = options_.hold_out_episodes && AssignToHoldout(episode_ids[row]);
    is_row_held_out_.push_back(is_held_out);
    if (is_held_out) validation_sample_.AddRow(columns, row, random);
  }
}

void MinibatchSampler::AddRow(const EncodedRow& encoded) {
  inputs_.statistics.AddRow(encoded.real_inputs);
  targets_.statistics.AddRow(encoded.targets);
  std::span<const float> depths = encoded.depth_images;
  auto statistics = depth_images_.begin();
  for (const InputSpec& input : encoding_.inputs) {
    if (!input.is_depth_image()) continue;
    (statistics++)
        ->AddImage(depths.first(input.width),
                   Random(run_.config().seed(), kDepthStream, label_count()));
    depths = depths.subspan(input.width);
  }
  active_index_count_ += std::ssize(encoded.active_indices);
  StoreRow(encoded);
  if (label_count() > kOriginRowCounts.back()) return;
  initial_rows_.push_back(encoded);
  if (std::ranges::contains(kOriginRowCounts, label_count())) UpdateOrigins();
  if (label_count() == kOriginRowCounts.back()) initial_rows_.clear();
}

void MinibatchSampler::UpdateOrigins() {
  inputs_.origins = ComputeMedians(initial_rows_, &EncodedRow::real_inputs);
  targets_.origins = ComputeMedians(initial_rows_, &EncodedRow::targets);
  rows_.Clear();
  for (const EncodedRow& encoded : initial_rows_) StoreRow(encoded);
}

void MinibatchSampler::StoreRow(const EncodedRow& encoded) {
  std::byte* const row = rows_.Append();
  SubtractOrigins(encoded.real_inputs, inputs_.origins, row);
  SubtractOrigins(encoded.targets, targets_.origins, row + layout_.targets_offset);
  std::ranges::copy(std::as_bytes(std::span(encoded.depth_images)), row + layout_.depth_offset);
  std::ranges::copy(std::as_bytes(std::span(encoded.images)), row + layout_.images_offset);
  if (!layout_.has_binary_inputs()) return;
  auto* const indices = reinterpret_cast<int32_t*>(row + layout_.indices_offset);
  indices[0] = static_cast<int32_t>(encoded.active_indices.size());
  std::ranges::copy(encoded.active_indices, indices + 1);
}

bool MinibatchSampler::AssignToHoldout(int64_t episode_id) {
  const int64_t episode_count = std::ssize(is_episode_held_out_);
  const bool hold_out_if_new =
      episode_count >= kEpisodesBeforeHoldout && episode_count % kHoldoutInterval == 0;
  return is_episode_held_out_.try_emplace(episode_id, hold_out_if_new).first->second;
}

void MinibatchSampler::ReleaseHeldOutRows() {
  is_row_held_out_.assign(label_count(), false);
  validation_sample_.Clear();
}

store::Scaling MinibatchSampler::UpdateScaling(const InitialNormalization* initial) {
  normalization_ =
      FitNormalization(run_.spaces(), encoding_, inputs_, targets_, depth_images_, initial);
  return normalization_.scaling;
}

void MinibatchSampler::SampleMinibatch(int64_t member, Random random, int64_t first_new_label,
                                       Minibatch& minibatch) const {
  std::vector<int64_t> label_indices(minibatch.row_count);
  for (size_t k = 0; k < label_indices.size(); ++k) {
    const bool from_new_labels = k % 4 == 3 && first_new_label < label_count();
    label_indices[k] = SampleLabelIndex(member, random, from_new_labels ? first_new_label : 0);
  }
  const std::vector<const std::byte*> rows = FillInputsAndTargets(label_indices, minibatch);
  if (!shape_.images.empty()) {
    for (int64_t k = 0; k < minibatch.row_count; ++k) {
      FillImages(rows[k], Augmentation::Sample(run_.config().augment(), random), k, minibatch);
    }
  }
  minibatch.dropout_seed = random.Next();
}

// Rejection sampling, so that the bootstrap samples need no memory. The member's sample may contain
// no row from `first_label` on, so the search falls back to all rows. It always contains row 0,
// whose weight may be negligible, so the last fallback ignores the weights.
int64_t MinibatchSampler::SampleLabelIndex(int64_t member, Random& random,
                                           int64_t first_label) const {
  constexpr int kAttemptsBeforeFallback = 32;
  for (int attempt = 0;; ++attempt) {
    if (attempt == kAttemptsBeforeFallback) first_label = 0;
    // The high 48 bits select a row, and the low 16 bits select the weight that it must exceed.
    const uint64_t bits = random.Next();
    const int64_t index =
        weights_.is_uniform() || attempt >= 2 * kAttemptsBeforeFallback
            ? first_label + static_cast<int64_t>((bits >> 16) % (label_count() - first_label))
            : SampleWeightedLabelIndex(random, first_label);
    const auto threshold = static_cast<int>((bits & 0xffff) * max_bootstrap_weight_ >> 16);
    if (GetBootstrapWeight(member, index) > threshold && !is_row_held_out_[index]) return index;
  }
}

int64_t MinibatchSampler::SampleWeightedLabelIndex(Random& random, int64_t first_label) const {
  const int64_t index = weights_.FindLabel(random.Uniform(), first_label, label_count());
  // A new label with a low weight is oversampled only in proportion to that weight.
  if (first_label == 0 || random.Uniform() < weights_.GetWeight(index)) return index;
  return weights_.FindLabel(random.Uniform(), 0, label_count());
}

int MinibatchSampler::GetBootstrapWeight(int64_t member, int64_t label_index) const {
  if (options_.bootstrap == Bootstrap::kNone) return 1;
  const double uniform =
      Random(run_.config().seed(), kBootstrapStream, member, label_index).Uniform();
  // Row 0 always has a positive weight, so no member's sample is empty.
  if (options_.bootstrap == Bootstrap::kOneOrTwo || label_index == 0) return uniform < 0.5 ? 1 : 2;
  return static_cast<int>(
      std::ranges::count_if(kPoissonTail, [&](double tail) { return uniform < tail; }));
}

void MinibatchSampler::ReadFirstRows(Minibatch& minibatch) const {
  std::vector<int64_t> label_indices(minibatch.row_count);
  std::ranges::iota(label_indices, 0);
  const std::vector<const std::byte*> rows = FillInputsAndTargets(label_indices, minibatch);
  for (int64_t k = 0; k < minibatch.row_count; ++k) {
    FillImages(rows[k], Augmentation{}, k, minibatch);
  }
}

std::vector<const std::byte*> MinibatchSampler::FillInputsAndTargets(
    std::span<const int64_t> label_indices, Minibatch& minibatch) const {
  const int64_t target_width = shape_.target_width;
  std::vector<const std::byte*> rows(label_indices.size());
  rows_.Fetch(label_indices, rows);
  std::vector<const float*> real_inputs(rows.size());
  for (int64_t k = 0; k < minibatch.row_count; ++k) {
    real_inputs[k] = GetRowPart<float>(rows[k], 0);
    const auto* targets = GetRowPart<float>(rows[k], layout_.targets_offset);
    const bool is_corrupt = HasCorruptInput(normalization_, real_inputs[k]);
    for (int64_t i = 0; i < target_width; ++i) {
      minibatch.targets[k * target_width + i] =
          is_corrupt || IsOutlierTarget(normalization_, i, targets[i])
              ? NAN
              : (targets[i] - normalization_.target_center[i]) * normalization_.target_gain[i];
    }
    if (encoding_.sparse_minibatches) {
      minibatch.active_indices[k] = GetActiveIndices(rows[k]);
    } else if (layout_.has_binary_inputs()) {
      float* vector = &minibatch.inputs[k * encoding_.vector_width];
      std::fill(vector + encoding_.normalized_width, vector + encoding_.vector_width, 0.F);
      for (const int32_t index : GetActiveIndices(rows[k])) ++vector[index];
    }
  }
  NormalizeRows(real_inputs, normalization_.input_center, normalization_.input_limit,
                normalization_.input_gain, minibatch.inputs.data(), minibatch.input_width);
  for (const auto& [column, limit, gain] : normalization_.input_tails) {
    for (int64_t k = 0; k < minibatch.row_count; ++k) {
      const float deviation = real_inputs[k][column] - normalization_.input_center[column];
      minibatch.inputs[k * minibatch.input_width + column] +=
          std::clamp(deviation, -limit, limit) * gain;
    }
  }
  return rows;
}

void MinibatchSampler::FillImages(const std::byte* row, const Augmentation& augmentation,
                                  int64_t slot, Minibatch& minibatch) const {
  const auto* pixels = GetRowPart<uint8_t>(row, layout_.images_offset);
  const auto* depths = GetRowPart<float>(row, layout_.depth_offset);
  auto depth_scaling = normalization_.depth_images.begin();
  for (const InputSpec& input : encoding_.inputs) {
    if (input.role != InputSpec::kImage) continue;
    const FeatureMapShape& shape = shape_.images[input.offset];
    uint8_t* const output = &minibatch.images[input.offset][slot * shape.size()];
    if (!input.is_depth_image()) {
      augmentation.Apply(shape, pixels, output);
      pixels += shape.size();
      continue;
    }
    std::vector<uint8_t> depth_pixels(shape.size());
    ConvertDepthToPixels(*depth_scaling++, {depths, depth_pixels.size()}, depth_pixels);
    // Lighting does not change a distance.
    Augmentation geometric = augmentation;
    geometric.brightness = 1;
    geometric.Apply(shape, depth_pixels.data(), output);
    depths += shape.size();
  }
  if (!augmentation.mirror) return;
  for (const int element : run_.config().augment().mirrored()) {
    float& target = minibatch.targets[slot * shape_.target_width + element];
    target = 2 * normalization_.target_mirror_center[element] - target;
  }
}

void MinibatchSampler::ReadUnnormalizedRow(int64_t label_index, std::span<float> output) const {
  const std::byte* row = nullptr;
  rows_.Fetch({&label_index, 1}, {&row, 1});
  std::copy_n(GetRowPart<float>(row, 0), encoding_.normalized_width, output.begin());
  std::ranges::fill(output.subspan(encoding_.normalized_width), 0);
  for (const int32_t index : GetActiveIndices(row)) ++output[index];
  std::copy_n(GetRowPart<float>(row, layout_.targets_offset), shape_.target_width,
              output.begin() + encoding_.vector_width);
}

bool MinibatchSampler::HasOutlier(std::span<const float> row) const {
  for (int64_t i = 0; i < shape_.target_width; ++i) {
    if (IsOutlierTarget(normalization_, i, row[encoding_.vector_width + i])) return true;
  }
  return HasCorruptInput(normalization_, row.data());
}

std::string MinibatchSampler::MaskOutlierLabels(const ReservoirSample& sample) const {
  const v1::Field& action = run_.spaces().action();
  const std::vector<double> labels = AsDoubles(Value::FromBytes(action.dtype(), sample.labels()));
  std::string masks = sample.label_masks();
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    const auto element = static_cast<int>(i % shape_.target_width);
    const double label =
        std::clamp(labels[i], GetLowerBound(action, element), GetUpperBound(action, element));
    const double deviation = label - normalization_.scaling.action_mean(element);
    if (std::abs(deviation) > normalization_.target_outlier_threshold[element]) masks[i] = 1;
  }
  return masks;
}

std::span<const int32_t> MinibatchSampler::GetActiveIndices(const std::byte* row) const {
  if (!layout_.has_binary_inputs()) return {};
  const auto* count = GetRowPart<int32_t>(row, layout_.indices_offset);
  return {count + 1, static_cast<size_t>(*count)};
}

double MinibatchSampler::ComputeMeanSquaredNorm() const {
  // A standardized input has a mean square of 1, and a constant input has a gain of 0.
  const int64_t varying_input_count =
      std::ranges::count_if(normalization_.input_gain, [](float gain) { return gain > 0; });
  return static_cast<double>(varying_input_count) +
         static_cast<double>(active_index_count_) / static_cast<double>(label_count());
}

}  // namespace daggerfleet
