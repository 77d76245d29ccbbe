#include "daggerfleet/server/dataset/reservoir_sample.h"

#include <string_view>

namespace daggerfleet {

void ReservoirSample::AddRow(const BatchColumns& columns, int64_t row, Random random) {
  ++offered_count_;
  const int64_t slot = row_count_ < capacity_ ? row_count_++ : random.UniformInt(offered_count_);
  if (slot >= capacity_) return;
  // Appends if `slot` is new.
  const auto write_slot = [&](std::string& column, std::string_view value) {
    column.reserve(capacity_ * value.size());
    column.replace(slot * value.size(), value.size(), value);
  };
  observations_.resize(columns.field_count());
  for (int field = 0; field < columns.field_count(); ++field) {
    write_slot(observations_[field], columns.GetObservation(field, row));
  }
  write_slot(labels_, columns.GetLabel(row));
  std::string mask(columns.GetLabelMask(row));
  mask.resize(action_width_);
  write_slot(label_masks_, mask);
}

}  // namespace daggerfleet
