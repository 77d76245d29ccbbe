#include "daggerfleet/server/coordinator/label_bounds.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"

namespace daggerfleet {

namespace {

// With fewer labels, one element can exceed its bounds in all of them by chance.
constexpr int64_t kMinLabelsPerElement = 20;
// A bound is a double, and a label that was rounded to float32 can exceed it by this fraction.
constexpr double kRoundingTolerance = 1e-6;

}  // namespace

LabelBounds::LabelBounds(v1::Field action) : action_(std::move(action)) {
  if (action_.kind() == v1::Field::BOX) elements_.resize(GetElementCount(action_));
}

void LabelBounds::AddBatch(const v1::Batch& batch) {
  if (elements_.empty()) return;
  const FlagColumn labelled(batch, "labelled");
  const std::string_view masked = GetColumnBytes(batch, "masked");
  const int64_t element_count = std::ssize(elements_);
  VisitElements(action_.dtype(), GetColumnBytes(batch, "label"),
                [&]<typename T>(std::span<const T> labels) {
                  for (int64_t index = 0; index < batch.rows() * element_count; ++index) {
                    if (!labelled[index / element_count] || (!masked.empty() && masked[index] != 0))
                      continue;
                    const int64_t element_index = index % element_count;
                    const double label = labels.empty() ? 0 : static_cast<double>(labels[index]);
                    const double clipped = std::clamp(label, GetLowerBound(action_, element_index),
                                                      GetUpperBound(action_, element_index));
                    ElementLabels& element = elements_[element_index];
                    ++element.count;
                    element.has_label_in_bounds |=
                        std::abs(label - clipped) <= kRoundingTolerance * std::abs(clipped);
                    element.minimum = std::min(element.minimum, label);
                    element.maximum = std::max(element.maximum, label);
                  }
                });
}

absl::Status LabelBounds::CheckLabels() const {
  const int64_t min_count = std::ranges::any_of(elements_, &ElementLabels::has_label_in_bounds)
                                ? kMinLabelsPerElement
                                : 1;
  for (int64_t index = 0; index < std::ssize(elements_); ++index) {
    const ElementLabels& element = elements_[index];
    if (element.has_label_in_bounds || element.count < min_count) continue;
    return InvalidArgument(
        "label: expected element %d within the action space's bounds, %g to %g, but all %d of its "
        "labels are outside them, and range from %g to %g; rescale the labels or widen the bounds",
        index, GetLowerBound(action_, index), GetUpperBound(action_, index), element.count,
        element.minimum, element.maximum);
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
