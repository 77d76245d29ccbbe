#include "daggerfleet/server/store/storable_batch.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/frame_codec.h"
#include "daggerfleet/core/data/image_layout.h"
#include "daggerfleet/core/data/space.h"

namespace daggerfleet {
namespace {

// Images gain from their codec, and so become frames at a smaller size than vectors.
constexpr int64_t kMinImageFrameBytes = 1 << 10;
constexpr int64_t kMinVectorFrameBytes = 8 << 10;

std::vector<std::string> TakeFrames(const v1::Field& field, v1::Column column) {
  std::vector<std::string> frames;
  for (v1::Column::Frame& frame : *column.mutable_frames()) {
    frames.push_back(v1::Column::Frame(std::move(frame)).SerializeAsString());
  }
  const size_t row_size = GetRowSize(field);
  for (std::string_view rows = column.data(); !rows.empty(); rows.remove_prefix(row_size)) {
    frames.push_back(EncodeFrame(field, rows.substr(0, row_size)).SerializeAsString());
  }
  return frames;
}

}  // namespace

int64_t StorableBatch::CountBytes() const {
  size_t byte_count = record.ByteSizeLong();
  for (const std::vector<std::string>& column : frames) {
    for (const std::string& frame : column) byte_count += frame.size();
  }
  return static_cast<int64_t>(byte_count);
}

void StorableBatch::DropFirstRows(int64_t row_count) {
  if (row_count == 0) return;
  DropRows(mutable_batch(), [&](int64_t row) { return row < row_count; });
  for (std::vector<std::string>& column : frames) {
    column.erase(column.begin(), column.begin() + row_count);
  }
}

bool IsStoredAsFrames(const v1::Field& field) {
  return GetRowSize(field) >= (GetPixelLayout(field) ? kMinImageFrameBytes : kMinVectorFrameBytes);
}

StorableBatch SplitBatch(const v1::Spaces& spaces, v1::Batch batch) {
  StorableBatch storable;
  auto& columns = *batch.mutable_columns();
  for (int index = 0; index < spaces.observation_size(); ++index) {
    const v1::Field& field = spaces.observation(index);
    const auto column = std::ranges::find(columns, GetColumnName(field), &v1::Column::name);
    if (column == columns.end() || (column->frames().empty() && !IsStoredAsFrames(field))) continue;
    storable.record.add_frame_fields(index);
    storable.frames.push_back(TakeFrames(field, std::move(*column)));
    columns.erase(column);
  }
  storable.mutable_batch() = std::move(batch);
  return storable;
}

absl::Status CheckColumnSizes(const v1::Spaces& spaces, const store::BatchRecord& record) {
  const v1::Batch& batch = record.batch();
  if (batch.rows() < 1 ||
      (!record.erased().empty() && std::ssize(record.erased()) != batch.rows())) {
    return absl::DataLossError(absl::StrFormat("the row count %d is invalid", batch.rows()));
  }
  const bool is_erased = !record.erased().empty() && !record.erased().contains('\0');
  const std::vector<ColumnSpec> schema = MakeSchema(spaces);
  for (int index = 0; index < std::ssize(schema); ++index) {
    const v1::Column* const column = FindColumn(batch, schema[index].name);
    const bool is_required = index < spaces.observation_size() && !is_erased &&
                             !std::ranges::contains(record.frame_fields(), index);
    if (column == nullptr && !is_required) continue;
    const int64_t actual_size = column == nullptr ? 0 : std::ssize(column->data());
    const int64_t row_size = GetRowSize(schema[index].field);
    if (actual_size % row_size != 0 || actual_size / row_size != batch.rows()) {
      return absl::DataLossError(absl::StrFormat("%s: expected %d rows of %d bytes, got %d bytes",
                                                 schema[index].name, batch.rows(), row_size,
                                                 actual_size));
    }
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
