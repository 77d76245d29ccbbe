// Row-wise access to the raw observation and label columns of a batch.

#ifndef DAGGERFLEET_SERVER_DATASET_BATCH_COLUMNS_H_
#define DAGGERFLEET_SERVER_DATASET_BATCH_COLUMNS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// An immutable view. Each getter returns one row's bytes, or an empty view if the batch omits the
// column.
class BatchColumns {
 public:
  // `batch` must be valid for `spaces`, and must outlive the view.
  BatchColumns(const v1::Spaces& spaces, const v1::Batch& batch);

  std::string_view GetObservation(int field_index, int64_t row) const {
    return observations_[field_index].GetRow(row);
  }
  std::string_view GetLabel(int64_t row) const { return labels_.GetRow(row); }
  // One byte for each action element, which is nonzero if the label does not specify the element.
  std::string_view GetLabelMask(int64_t row) const { return label_masks_.GetRow(row); }

  int field_count() const { return static_cast<int>(observations_.size()); }

 private:
  class Column {
   public:
    Column(const v1::Batch& batch, std::string_view name);
    std::string_view GetRow(int64_t row) const { return data_.substr(row * row_size_, row_size_); }

   private:
    std::string_view data_;
    size_t row_size_;
  };

  std::vector<Column> observations_;
  Column labels_;
  Column label_masks_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_BATCH_COLUMNS_H_
