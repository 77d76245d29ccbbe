// Describes how a run's rows are encoded for a model. The model builds the description, so the
// dataset needs no knowledge of losses or tasks.

#ifndef DAGGERFLEET_SERVER_DATASET_ENCODING_SPEC_H_
#define DAGGERFLEET_SERVER_DATASET_ENCODING_SPEC_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "daggerfleet/server/dataset/image_resizing.h"
#include "daggerfleet/server/dataset/minibatch.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// How one observation field becomes model inputs.
struct InputSpec {
  enum Role : uint8_t {
    kNormalized,    // Real numbers, standardized with the dataset's mean and standard deviation.
    kBinary,        // Zeros and ones. Only the indices of the ones are stored.
    kSparseBinary,  // The same, from a field that is already a list of indices.
    kImage,         // The input of an image encoder.
  };

  int field_index = 0;  // In Spaces.observation.
  Role role = kNormalized;
  // Set if the field is treated as an image, which is possible with kNormalized too.
  std::optional<ImageResizer> resizer;
  // The offset in the model's input vector. With kImage, the index of the image encoder.
  int64_t offset = 0;
  int64_t width = 0;

  // Such an image is stored as float32, and is converted to pixels when it is sampled.
  bool is_depth_image() const { return role == kImage && resizer && resizer->is_depth(); }
};

// How one action element becomes a training target: (value - mean) / scale. The value is the label
// clipped to the bounds for a Box action, and the zero-based class index otherwise. Mirroring
// reflects the value about the middle of the action's range, or about 0 if it is unbounded.
struct TargetSpec {
  // If true, the labels' mean and standard deviation replace `mean` and `scale`.
  bool standardize = false;
  double mean = 0;
  double scale = 1;
};

struct EncodingSpec {
  std::vector<InputSpec> inputs;  // Sorted by role.
  // The width of the model's input vector. The first `normalized_width` elements are real numbers,
  // and the others are binary.
  int64_t vector_width = 0;
  int64_t normalized_width = 0;
  // Whether minibatches list the binary inputs in `active_indices` instead of expanding them.
  bool sparse_minibatches = false;
  // Whether the model reads clipped inputs. If not, every row with an outlier counts as corrupt.
  bool clips_inputs = true;
  std::vector<TargetSpec> targets;  // One for each action element.

  int64_t target_width() const { return std::ssize(targets); }
  MinibatchShape GetMinibatchShape() const;
};

// Returns whether `field` is centered in float64, because float32 cannot represent its values.
bool NeedsFloat64(const v1::Field& field);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_ENCODING_SPEC_H_
