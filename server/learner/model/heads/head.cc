#include "daggerfleet/server/learner/model/heads/head.h"

#include <cmath>

#include "absl/strings/str_cat.h"

namespace daggerfleet {

MetricSpec Head::GetMetricSpec(int64_t element) const {
  MetricSpec spec{.name = target_count() == 1 ? "action" : absl::StrCat("action[", element, "]"),
                  .is_continuous = action_.kind() == v1::Field::BOX};
  if (spec.is_continuous) return spec;
  const double lowest_class = GetLowerBound(action_, element);
  spec.classify = [lowest_class](double value) { return std::llround(value - lowest_class); };
  spec.is_binary = GetUpperBound(action_, element) - lowest_class == 1;
  return spec;
}

}  // namespace daggerfleet
