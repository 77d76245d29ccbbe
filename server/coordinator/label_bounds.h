// Detects imported labels that are in other units than the action space.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_LABEL_BOUNDS_H_
#define DAGGERFLEET_SERVER_COORDINATOR_LABEL_BOUNDS_H_

#include <cstdint>
#include <limits>
#include <vector>

#include "absl/status/status.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// A policy's actions are clipped to the bounds of a Box, so it cannot reproduce labels outside
// them. Some such labels are allowed, because real experts overshoot. Thread-compatible.
class LabelBounds {
 public:
  explicit LabelBounds(v1::Field action);

  // `batch` must be valid.
  void AddBatch(const v1::Batch& batch);
  // InvalidArgument: all labels are outside the bounds, or all of at least 20 labels of one
  // element.
  absl::Status CheckLabels() const;

 private:
  struct ElementLabels {
    int64_t count = 0;
    bool has_label_in_bounds = false;
    double minimum = std::numeric_limits<double>::infinity();
    double maximum = -std::numeric_limits<double>::infinity();
  };

  v1::Field action_;
  std::vector<ElementLabels> elements_;  // Empty unless the action is a Box.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_LABEL_BOUNDS_H_
