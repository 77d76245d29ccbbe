// Compresses and decompresses one row of an observation field. The Python SDK's frame_codec.py
// implements the same formats. Every function is thread-safe, and requires a valid field.

#ifndef DAGGERFLEET_CORE_DATA_FRAME_CODEC_H_
#define DAGGERFLEET_CORE_DATA_FRAME_CODEC_H_

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// The value of `jpeg_quality` that disables JPEG.
inline constexpr int kLossless = 0;

// `row` must have GetRowSize(field) bytes. The codec is JPEG if `jpeg_quality` is from 1 to 100 and
// IsColourImage(field); otherwise DELTA_ZSTD if the field has a pixel layout and that saves at
// least 10%; otherwise RAW.
v1::Column::Frame EncodeFrame(const v1::Field& field, std::string_view row,
                              int jpeg_quality = kLossless);

// Validates a frame from the network. Of integer images it reads only the headers and the framing,
// so DecodeFrame() can still fail. Other fields are decoded, and validated as by CheckRows().
// InvalidArgument: the message starts with `name`.
absl::Status ValidateFrame(std::string_view name, const v1::Field& field,
                           const v1::Column::Frame& frame);

// Decodes `data` into `row`, which must have GetRowSize(field) bytes and needs no alignment. It is
// safe for arbitrary `data`, and its time and memory are proportional to the size of `row`.
// DataLoss: `data` is not a frame of this field, and the contents of `row` are unspecified.
absl::Status DecodeFrame(const v1::Field& field, v1::Column::Codec codec, std::string_view data,
                         std::span<char> row);

// Replaces `data` with `frames` in the columns that a worker compresses before it sends them:
// fields with a pixel layout whose rows have at least 128 KiB, and with a `jpeg_quality` all colour
// images. Columns that already have frames, or whose size is invalid, are not changed.
void EncodeFrameColumns(const v1::Spaces& spaces, int jpeg_quality, v1::Batch& batch);
// Returns whether EncodeFrameColumns() compresses any field of `spaces`.
bool HasFrameColumns(const v1::Spaces& spaces, int jpeg_quality);

// Replaces `frames` with `data` in every column. The caller must limit the decoded size, which can
// be thousands of times the batch's. DataLoss: a frame is corrupt.
absl::Status DecodeFrameColumns(v1::Batch& batch);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_DATA_FRAME_CODEC_H_
