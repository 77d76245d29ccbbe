#include "daggerfleet/core/data/frame_codec.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/delta_codec.h"
#include "daggerfleet/core/data/dtype.h"
#include "daggerfleet/core/data/image_layout.h"
#include "daggerfleet/core/data/jpeg_codec.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {
namespace {

// Smaller rows come from simulators, whose workers are better used for stepping.
constexpr int64_t kMinLosslessRowBytes = 128 << 10;

bool UsesJpeg(const v1::Field& field, int jpeg_quality) {
  return jpeg_quality >= 1 && jpeg_quality <= 100 && IsColourImage(field);
}

bool IsCompressedOnWorker(const v1::Field& field, int jpeg_quality) {
  return UsesJpeg(field, jpeg_quality) ||
         (GetRowSize(field) >= kMinLosslessRowBytes && GetPixelLayout(field));
}

v1::Column::Frame MakeFrame(v1::Column::Codec codec, std::string data) {
  v1::Column::Frame frame;
  frame.set_codec(codec);
  frame.set_data(std::move(data));
  return frame;
}

absl::StatusOr<ImageLayout> GetJpegLayout(const v1::Field& field) {
  const std::optional<ImageLayout> layout = GetPixelLayout(field);
  if (layout && IsColourImage(field)) return *layout;
  return absl::DataLossError("JPEG requires a uint8 image in [0, 255] with three channels");
}

absl::Status CheckFraming(const v1::Field& field, v1::Column::Codec codec, std::string_view data) {
  switch (codec) {
    case v1::Column::RAW:
      if (std::ssize(data) == GetRowSize(field)) return absl::OkStatus();
      return absl::DataLossError(
          absl::StrFormat("expected %d bytes, got %d", GetRowSize(field), data.size()));
    case v1::Column::DELTA_ZSTD:
      return CheckDeltaFrame(GetDtypeSize(field.dtype()), GetRowSize(field), data);
    case v1::Column::JPEG: {
      ABSL_ASSIGN_OR_RETURN(const ImageLayout layout, GetJpegLayout(field));
      return CheckJpegFrame(layout, data);
    }
    default:
      return absl::DataLossError(absl::StrFormat("unknown codec %d", codec));
  }
}

// Returns a field with the column's dtype and shape, which are all that decoding depends on.
absl::StatusOr<v1::Field> InferField(const v1::Column& column) {
  v1::Field field = Box({column.shape().begin(), column.shape().end()}, 0, 255, column.dtype());
  if (!ValidateSpaces(MakeSpaces(field, Discrete(1))).ok()) {
    return absl::DataLossError(absl::StrCat(column.name(), ": invalid dtype or shape"));
  }
  return field;
}

}  // namespace

v1::Column::Frame EncodeFrame(const v1::Field& field, std::string_view row, int jpeg_quality) {
  CHECK_EQ(std::ssize(row), GetRowSize(field));
  if (const std::optional<ImageLayout> layout = GetPixelLayout(field)) {
    if (UsesJpeg(field, jpeg_quality)) {
      if (std::optional<std::string> data = EncodeJpegFrame(*layout, jpeg_quality, row)) {
        return MakeFrame(v1::Column::JPEG, *std::move(data));
      }
    }
    if (auto data = EncodeDeltaFrame(*layout, GetDtypeSize(field.dtype()), row)) {
      return MakeFrame(v1::Column::DELTA_ZSTD, *std::move(data));
    }
  }
  return MakeFrame(v1::Column::RAW, std::string(row));
}

absl::Status ValidateFrame(std::string_view name, const v1::Field& field,
                           const v1::Column::Frame& frame) {
  const bool has_invalid_values = field.kind() != v1::Field::BOX || IsFloating(field.dtype());
  absl::Status status = CheckFraming(field, frame.codec(), frame.data());
  std::string decoded;
  if (status.ok() && has_invalid_values && frame.codec() != v1::Column::RAW) {
    decoded.resize(GetRowSize(field));
    status = DecodeFrame(field, frame.codec(), frame.data(), decoded);
  }
  if (!status.ok()) return InvalidArgument("%s: invalid frame: %s", name, status.message());
  if (!has_invalid_values) return absl::OkStatus();
  return CheckRows(name, field, decoded.empty() ? frame.data() : decoded);
}

absl::Status DecodeFrame(const v1::Field& field, v1::Column::Codec codec, std::string_view data,
                         std::span<char> row) {
  CHECK_EQ(std::ssize(row), GetRowSize(field));
  if (codec == v1::Column::DELTA_ZSTD) {
    return DecodeDeltaFrame(GetDtypeSize(field.dtype()), data, row);
  }
  if (codec == v1::Column::JPEG) {
    ABSL_ASSIGN_OR_RETURN(const ImageLayout layout, GetJpegLayout(field));
    return DecodeJpegFrame(layout, data, row);
  }
  ABSL_RETURN_IF_ERROR(CheckFraming(field, codec, data));
  std::ranges::copy(data, row.begin());
  return absl::OkStatus();
}

bool HasFrameColumns(const v1::Spaces& spaces, int jpeg_quality) {
  return std::ranges::any_of(spaces.observation(), [&](const v1::Field& field) {
    return IsCompressedOnWorker(field, jpeg_quality);
  });
}

void EncodeFrameColumns(const v1::Spaces& spaces, int jpeg_quality, v1::Batch& batch) {
  for (const v1::Field& field : spaces.observation()) {
    if (!IsCompressedOnWorker(field, jpeg_quality)) continue;
    const auto column =
        std::ranges::find(*batch.mutable_columns(), GetColumnName(field), &v1::Column::name);
    const int64_t row_size = GetRowSize(field);
    if (column == batch.mutable_columns()->end() || !column->frames().empty() ||
        std::ssize(column->data()) != batch.rows() * row_size) {
      continue;
    }
    // Unlike clear_data(), this frees the memory.
    const std::string data = std::exchange(*column->mutable_data(), {});
    for (int64_t row = 0; row < batch.rows(); ++row) {
      *column->add_frames() =
          EncodeFrame(field, std::string_view(data).substr(row * row_size, row_size), jpeg_quality);
    }
  }
}

absl::Status DecodeFrameColumns(v1::Batch& batch) {
  for (v1::Column& column : *batch.mutable_columns()) {
    if (column.frames().empty()) continue;
    ABSL_ASSIGN_OR_RETURN(const v1::Field field, InferField(column));
    const int64_t row_size = GetRowSize(field);
    std::string data(column.frames_size() * row_size, '\0');
    for (int64_t offset = 0; const v1::Column::Frame& frame : column.frames()) {
      const std::span<char> row = std::span(data).subspan(offset, row_size);
      ABSL_RETURN_IF_ERROR(
          PrefixError(column.name(), DecodeFrame(field, frame.codec(), frame.data(), row)));
      offset += row_size;
    }
    column.set_data(std::move(data));
    column.mutable_frames()->DeleteSubrange(0, column.frames_size());
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
