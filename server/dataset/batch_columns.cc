#include "daggerfleet/server/dataset/batch_columns.h"

#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"

namespace daggerfleet {

BatchColumns::Column::Column(const v1::Batch& batch, std::string_view name)
    : data_(GetColumnBytes(batch, name)),
      row_size_(data_.empty() ? 0 : data_.size() / batch.rows()) {}

BatchColumns::BatchColumns(const v1::Spaces& spaces, const v1::Batch& batch)
    : labels_(batch, "label"), label_masks_(batch, "masked") {
  for (const v1::Field& field : spaces.observation()) {
    observations_.emplace_back(batch, GetColumnName(field));
  }
}

}  // namespace daggerfleet
