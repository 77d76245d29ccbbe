// The lossless frame codec DELTA_ZSTD. Use it through frame_codec.h.
//
// A frame is a header of two little-endian uint32 strides, followed by one Zstandard frame. The
// elements are read as unsigned integers of their size, with wrapping arithmetic. For each non-zero
// stride in turn, every element has the one that many elements earlier subtracted from it. A stride
// divides the number of elements. Then 0x80 is added at every byte position but the most
// significant, so that small negative differences do not borrow from the higher bytes. The
// Zstandard frame holds the first byte of every element, then the second, and so on.

#ifndef DAGGERFLEET_CORE_DATA_DELTA_CODEC_H_
#define DAGGERFLEET_CORE_DATA_DELTA_CODEC_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "daggerfleet/core/data/image_layout.h"

namespace daggerfleet {

// Returns nullopt if compression would save less than 10%. `element_size` is 1, 2, 4 or 8.
std::optional<std::string> EncodeDeltaFrame(const ImageLayout& layout, int64_t element_size,
                                            std::string_view row);
// Validates the headers and the block structure, without decompressing. DataLoss: they are invalid.
absl::Status CheckDeltaFrame(int64_t element_size, int64_t row_size, std::string_view data);
// DataLoss: `data` is corrupt, or has another size than `row`.
absl::Status DecodeDeltaFrame(int64_t element_size, std::string_view data, std::span<char> row);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_DATA_DELTA_CODEC_H_
