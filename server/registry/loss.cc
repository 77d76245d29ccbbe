#include "daggerfleet/server/registry/loss.h"

#include <algorithm>

#include "daggerfleet/core/data/space.h"

namespace daggerfleet {

void AccumulateErrors(const v1::Field& field, std::string_view actions, std::string_view labels,
                      std::string_view masked, store::ErrorSums& errors) {
  const auto element_count = static_cast<int>(GetElementCount(field));
  errors.mutable_sums()->resize(element_count, 0);
  VisitElements(field.dtype(), actions, [&]<typename T>(std::span<const T> action_values) {
    const std::span<const T> label_values = AsElements<T>(labels);
    for (int64_t index = 0; index < std::ssize(action_values); ++index) {
      const auto element = static_cast<int>(index % element_count);
      if (!masked.empty() && masked[index] != 0) {
        errors.mutable_masked_counts()->resize(element_count, 0);
        ++(*errors.mutable_masked_counts())[element];
        continue;
      }
      const double label = std::clamp(static_cast<double>(label_values[index]),
                                      GetLowerBound(field, element), GetUpperBound(field, element));
      const double error = static_cast<double>(action_values[index]) - label;
      (*errors.mutable_sums())[element] +=
          field.kind() == v1::Field::BOX ? error * error : error != 0;
    }
    errors.set_row_count(errors.row_count() + std::ssize(action_values) / element_count);
  });
}

std::optional<double> ComputeMeanLoss(const store::ErrorSums& errors,
                                      std::span<const double> scale) {
  if (errors.row_count() == 0 || std::ssize(scale) != errors.sums_size()) return std::nullopt;
  double total_loss = 0;
  int64_t unmasked_count = 0;
  for (int i = 0; i < errors.sums_size(); ++i) {
    total_loss += errors.sums(i) / (scale[i] * scale[i]);
    unmasked_count +=
        errors.row_count() - (i < errors.masked_counts_size() ? errors.masked_counts(i) : 0);
  }
  return total_loss / static_cast<double>(std::max<int64_t>(unmasked_count, 1));
}

}  // namespace daggerfleet
