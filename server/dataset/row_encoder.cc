#include "daggerfleet/server/dataset/row_encoder.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "daggerfleet/core/data/dtype.h"
#include "daggerfleet/core/data/space.h"

namespace daggerfleet {
namespace {

// Calls `visit` with the index of each of a discrete field's `width` inputs that is 1.
template <typename T, typename Visitor>
void VisitActiveIndices(const v1::Field& field, int64_t width, std::span<const T> values,
                        Visitor visit) {
  const int64_t element_count = std::ssize(values);
  if (IsOneHot(field)) {
    const int64_t class_count = width / element_count;
    for (int64_t i = 0; i < element_count; ++i) {
      visit(i * class_count +
            static_cast<int64_t>(static_cast<double>(values[i]) - GetLowerBound(field, i)));
    }
    return;
  }
  // A sparse field lists indices, padded with negative values. Other fields hold zeros and ones.
  const bool is_index_list = field.kind() == v1::Field::SPARSE_BINARY;
  for (int64_t i = 0; i < element_count; ++i) {
    const auto value = static_cast<int64_t>(+values[i]);
    if (value >= (is_index_list ? 0 : 1)) visit(is_index_list ? value : i);
  }
}

}  // namespace

RowEncoder::RowEncoder(const v1::Spaces& spaces, const EncodingSpec& encoding)
    : spaces_(spaces), encoding_(encoding) {
  encoded_.real_inputs.resize(encoding.normalized_width);
  encoded_.targets.resize(encoding.target_width());
}

const EncodedRow& RowEncoder::EncodeRow(const BatchColumns& columns, int64_t row) {
  encoded_.active_indices.clear();
  encoded_.depth_images.clear();
  encoded_.images.clear();
  for (const InputSpec& input : encoding_.inputs) {
    const std::string_view bytes = columns.GetObservation(input.field_index, row);
    if (input.resizer) {
      EncodeImage(input, *input.resizer, bytes);
    } else {
      EncodeElements(input, bytes);
    }
  }
  EncodeTargets(columns.GetLabel(row), columns.GetLabelMask(row));
  return encoded_;
}

void RowEncoder::EncodeImage(const InputSpec& input, const ImageResizer& resizer,
                             std::string_view bytes) {
  resized_image_.resize(input.width);
  resizer.Resize(bytes, resized_image_);
  if (input.role == InputSpec::kNormalized) {
    std::ranges::copy(resized_image_, encoded_.real_inputs.begin() + input.offset);
    return;
  }
  if (input.is_depth_image()) {
    encoded_.depth_images.append_range(resized_image_);
    return;
  }
  encoded_.images.resize(encoded_.images.size() + input.width);
  std::ranges::transform(resized_image_, encoded_.images.end() - input.width,
                         [](float pixel) { return static_cast<uint8_t>(std::rint(pixel)); });
}

void RowEncoder::EncodeElements(const InputSpec& input, std::string_view bytes) {
  const v1::Field& field = spaces_.observation(input.field_index);
  VisitElements(field.dtype(), bytes, [&](auto values) {
    if (input.role != InputSpec::kNormalized) {
      VisitActiveIndices(field, input.width, values, [&](int64_t index) {
        encoded_.active_indices.push_back(static_cast<int32_t>(input.offset + index));
      });
      return;
    }
    const std::span<double> output =
        std::span(encoded_.real_inputs).subspan(input.offset, input.width);
    if (IsOneHot(field)) {
      std::ranges::fill(output, 0);
      VisitActiveIndices(field, input.width, values, [&](int64_t index) { output[index] = 1; });
    } else {
      std::ranges::transform(values, output.begin(),
                             [](auto value) { return static_cast<double>(value); });
    }
  });
}

void RowEncoder::EncodeTargets(std::string_view label, std::string_view mask) {
  const v1::Field& action = spaces_.action();
  VisitElements(action.dtype(), label, [&](auto values) {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const auto value = static_cast<double>(values[i]);
      double& target = encoded_.targets[i];
      if (!mask.empty() && mask[i] != 0) {
        target = NAN;
      } else if (action.kind() == v1::Field::BOX) {
        target = std::clamp(value, GetLowerBound(action, i), GetUpperBound(action, i));
      } else {
        target = value - GetLowerBound(action, i);
      }
    }
  });
}

}  // namespace daggerfleet
