// Fits and applies the normalization of a model's inputs and targets.

#ifndef DAGGERFLEET_SERVER_DATASET_NORMALIZATION_H_
#define DAGGERFLEET_SERVER_DATASET_NORMALIZATION_H_

#include <cstdint>
#include <span>
#include <vector>

#include "daggerfleet/server/dataset/column_statistics.h"
#include "daggerfleet/server/dataset/depth_statistics.h"
#include "daggerfleet/server/dataset/encoding_spec.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// A linear term that keeps an input's outliers distinct from each other, in case they are real. It
// is added to the normalized input: clamp(value - mean, -limit, limit) * gain.
struct InputTail {
  int64_t column = 0;
  float limit = 0;
  float gain = 0;
};

// A row is corrupt, and is not trained on, if |value - mean| of `column` exceeds `max_deviation`.
struct CorruptionThreshold {
  int64_t column = 0;
  float max_deviation = 0;
};

// How stored rows, whose values are relative to the column origins, become a model's values:
//   input = clamp(stored - center, -limit, limit) * gain, plus its tail if it has one
//   target = (stored - center) * gain
// A target is an outlier if |stored - center| exceeds its column's outlier threshold.
struct Normalization {
  // The same means and gains in raw units, which checkpoints store.
  store::Scaling scaling;

  std::vector<float> input_center;
  std::vector<float> input_gain;
  // At least 8 standard deviations, so that one outlying sensor cannot dominate the other inputs.
  // Except for pixels, also at least twice the deviation of any inlier. Always positive.
  std::vector<float> input_limit;
  std::vector<InputTail> input_tails;
  // Only for the inputs that have outliers.
  std::vector<CorruptionThreshold> corrupt_inputs;
  // One for each depth image, in the order of the image encoders.
  std::vector<DepthScaling> depth_images;

  std::vector<float> target_center;
  std::vector<float> target_gain;
  std::vector<float> target_outlier_threshold;
  // The normalized value about which mirroring reflects each target.
  std::vector<float> target_mirror_center;
  TargetBounds target_bounds;
};

// The normalization of the policy from which training starts. The members have the meaning of those
// of Normalization.
struct InitialNormalization {
  store::Scaling scaling;
  std::vector<float> input_limit;
  std::vector<InputTail> input_tails;
  std::vector<DepthScaling> depth_images;
};

// The statistics of the normalized inputs or of the targets, with the origin of each column.
struct StoredColumns {
  ColumnStatistics statistics;
  std::vector<double> origins;
};

// Each returns the columns of an empty dataset.
StoredColumns MakeInputColumns(const v1::Spaces& spaces, const EncodingSpec& encoding);
StoredColumns MakeTargetColumns(const EncodingSpec& encoding);

// Standardizes the normalized inputs, and scales the targets as `encoding` specifies. Outliers do
// not affect the scaling. One-hot inputs are left unchanged, and constant inputs get a gain of 0.
//
// With `initial`, which may be null, a column keeps its initial scaling unless the rows are far
// outside it, because a few new rows do not represent the data that the initial policy learned.
Normalization FitNormalization(const v1::Spaces& spaces, const EncodingSpec& encoding,
                               const StoredColumns& inputs, const StoredColumns& targets,
                               std::span<const DepthStatistics> depth_images,
                               const InitialNormalization* initial);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_NORMALIZATION_H_
