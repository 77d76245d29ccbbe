// A packed column is one byte that holds the image's depth, followed by a Zstandard frame. The
// frame holds the bytes after two passes of delta encoding: first with a stride of `depth` (the
// same channel of the previous pixel), and then, if depth > 1, with a stride of 1 (the previous
// channel).

#include "daggerfleet/server/store/packing.h"

#include <string>
#include <utility>

#include "daggerfleet/core/util/limits.h"
#include "zstd.h"

namespace daggerfleet {
namespace {

void DeltaDecodeInPlace(std::string& bytes, size_t stride) {
  char* data = bytes.data();
  for (size_t i = stride, size = bytes.size(); i < size; ++i) {
    data[i] = static_cast<char>(data[i] + data[i - stride]);
  }
}

}  // namespace

absl::Status UnpackImages(v1::Batch& batch) {
  for (v1::Column& column : *batch.mutable_columns()) {
    if (column.packed().empty()) continue;
    const auto depth = static_cast<uint8_t>(column.packed().front());
    const std::string_view frame = std::string_view(column.packed()).substr(1);
    // Zstandard's error values are also larger than kMaxMessageBytes.
    const auto content_size = ZSTD_getFrameContentSize(frame.data(), frame.size());
    std::string pixels(content_size <= kMaxMessageBytes ? content_size : 0, '\0');
    if (pixels.empty() || ZSTD_decompress(pixels.data(), pixels.size(), frame.data(),
                                          frame.size()) != pixels.size()) {
      return absl::DataLossError("corrupt image data in column " + column.name());
    }
    if (depth > 1) DeltaDecodeInPlace(pixels, 1);
    DeltaDecodeInPlace(pixels, depth);
    column.set_data(std::move(pixels));
    column.clear_packed();
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
