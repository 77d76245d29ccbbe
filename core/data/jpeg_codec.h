// The lossy frame codec JPEG, for fields that satisfy IsColourImage(). Use it through
// frame_codec.h.
//
// A frame is one baseline JPEG image. The images of a stack are concatenated vertically.

#ifndef DAGGERFLEET_CORE_DATA_JPEG_CODEC_H_
#define DAGGERFLEET_CORE_DATA_JPEG_CODEC_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "daggerfleet/core/data/image_layout.h"

namespace daggerfleet {

// Returns nullopt if the image exceeds JPEG's 65,500 pixels per side, or would not become smaller.
std::optional<std::string> EncodeJpegFrame(const ImageLayout& layout, int quality,
                                           std::string_view row);
// Validates the header and the end marker, without decompressing. DataLoss: they are invalid.
absl::Status CheckJpegFrame(const ImageLayout& layout, std::string_view data);
// DataLoss: `data` is corrupt, or has other dimensions than `layout`.
absl::Status DecodeJpegFrame(const ImageLayout& layout, std::string_view data, std::span<char> row);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_DATA_JPEG_CODEC_H_
