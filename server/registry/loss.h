// The loss of actions against labels. It needs no model, so it applies to the actions that workers
// report.

#ifndef DAGGERFLEET_SERVER_REGISTRY_LOSS_H_
#define DAGGERFLEET_SERVER_REGISTRY_LOSS_H_

#include <optional>
#include <span>
#include <string_view>

#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Adds the errors of `actions` against `labels` to `errors`: squared errors for a box field, and
// misclassifications otherwise. Both hold the same number of rows of `field`. Labels are clipped to
// the field's bounds, as a policy's actions are. `masked` is either empty or has one byte per
// element, which is nonzero if the element has no label.
void AccumulateErrors(const v1::Field& field, std::string_view actions, std::string_view labels,
                      std::string_view masked, store::ErrorSums& errors);

// Returns the mean error over all unmasked elements, with the errors of element i divided by
// scale[i]^2. Returns nullopt if `errors` has no rows, or if `scale` does not match it in size.
std::optional<double> ComputeMeanLoss(const store::ErrorSums& errors,
                                      std::span<const double> scale);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_REGISTRY_LOSS_H_
