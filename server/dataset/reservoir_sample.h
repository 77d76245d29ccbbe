// A fixed-size uniform sample of labelled rows.

#ifndef DAGGERFLEET_SERVER_DATASET_RESERVOIR_SAMPLE_H_
#define DAGGERFLEET_SERVER_DATASET_RESERVOIR_SAMPLE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/dataset/batch_columns.h"

namespace daggerfleet {

// Holds raw columns, so that any policy file of the run can be evaluated on the same rows.
// Thread-compatible.
class ReservoirSample {
 public:
  // `action_width` is the number of action elements.
  ReservoirSample(int64_t capacity, int64_t action_width)
      : capacity_(capacity), action_width_(action_width) {}

  // Offers a row to the sample (Vitter's Algorithm R). `random` decides which row it replaces.
  void AddRow(const BatchColumns& columns, int64_t row, Random random);
  void Clear() { *this = ReservoirSample(capacity_, action_width_); }

  int64_t row_count() const { return row_count_; }
  // One column for each observation field, as Policy::Run() expects.
  const std::vector<std::string>& observations() const { return observations_; }
  const std::string& labels() const { return labels_; }
  // The `masked` column.
  const std::string& label_masks() const { return label_masks_; }

 private:
  int64_t capacity_;
  int64_t action_width_;
  int64_t row_count_ = 0;
  int64_t offered_count_ = 0;
  std::vector<std::string> observations_;
  std::string labels_;
  std::string label_masks_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_RESERVOIR_SAMPLE_H_
