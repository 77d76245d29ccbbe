// Random image augmentation.

#ifndef DAGGERFLEET_SERVER_DATASET_AUGMENTATION_H_
#define DAGGERFLEET_SERVER_DATASET_AUGMENTATION_H_

#include <cstdint>

#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/dataset/minibatch.h"
#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

// One transformation, which is applied to every image of a row. The default is the identity.
struct Augmentation {
  double shift_down = 0;   // As a fraction of the height.
  double shift_right = 0;  // As a fraction of the width.
  float brightness = 1;
  bool mirror = false;

  static Augmentation Sample(const v1::Config::Augment& config, Random& random);

  // Transforms a channels-last image. Pixels that are shifted into view repeat the edge. `input`
  // and `output` must not overlap.
  void Apply(const FeatureMapShape& shape, const uint8_t* input, uint8_t* output) const;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_AUGMENTATION_H_
