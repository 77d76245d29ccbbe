#include "daggerfleet/server/dataset/encoding_spec.h"

#include "daggerfleet/core/data/dtype.h"

namespace daggerfleet {

MinibatchShape EncodingSpec::GetMinibatchShape() const {
  MinibatchShape shape{.input_width = sparse_minibatches ? normalized_width : vector_width,
                       .has_sparse_inputs = sparse_minibatches,
                       .target_width = target_width()};
  for (const InputSpec& input : inputs) {
    if (input.role == InputSpec::kImage && input.resizer) {
      shape.images.push_back(input.resizer->output_shape());
    }
  }
  return shape;
}

bool NeedsFloat64(const v1::Field& field) {
  return field.dtype() != "float32" && GetDtypeSize(field.dtype()) >= 4;
}

}  // namespace daggerfleet
