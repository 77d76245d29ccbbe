#include "daggerfleet/core/data/jpeg_codec.h"

#include <memory>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "turbojpeg.h"

namespace daggerfleet {
namespace {

using Handle = std::unique_ptr<void, decltype(&tj3Destroy)>;

constexpr int kChannelCount = 3;
// From this quality, colour is stored at full resolution.
constexpr int kMinQualityWithoutSubsampling = 95;
constexpr std::string_view kEndMarker = "\xFF\xD9";

Handle CreateHandle(TJINIT purpose) {
  Handle handle(tj3Init(purpose), &tj3Destroy);
  CHECK(handle != nullptr) << tj3GetErrorStr(nullptr);
  return handle;
}

int GetJpegHeight(const ImageLayout& layout) {
  return static_cast<int>(layout.channels() / kChannelCount * layout.height);
}

const unsigned char* AsUnsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

// Calls `copy(planar_index, interleaved_index)` for each element of a channels-first image.
template <typename Copy>
void ForEachPlanarElement(const ImageLayout& layout, Copy copy) {
  const int64_t pixel_count = layout.height * layout.width;
  for (int64_t plane = 0; plane < layout.planes; ++plane) {
    const int64_t channel = plane % kChannelCount;
    const int64_t first_index = (plane - channel) * pixel_count + channel;
    for (int64_t pixel = 0; pixel < pixel_count; ++pixel) {
      copy(plane * pixel_count + pixel, first_index + pixel * kChannelCount);
    }
  }
}

absl::Status MakeDecodeError(tjhandle decoder) {
  return absl::DataLossError(absl::StrCat("corrupt JPEG data: ", tj3GetErrorStr(decoder)));
}

absl::Status ReadHeader(tjhandle decoder, const ImageLayout& layout, std::string_view data) {
  if (!data.ends_with(kEndMarker)) return absl::DataLossError("the JPEG end marker is missing");
  if (tj3DecompressHeader(decoder, AsUnsigned(data), data.size()) != 0) {
    return MakeDecodeError(decoder);
  }
  const int width = tj3Get(decoder, TJPARAM_JPEGWIDTH);
  const int height = tj3Get(decoder, TJPARAM_JPEGHEIGHT);
  if (width != layout.width || height != GetJpegHeight(layout)) {
    return absl::DataLossError(
        absl::StrFormat("expected a JPEG image of %d x %d pixels, got %d x %d", layout.width,
                        GetJpegHeight(layout), width, height));
  }
  // The time to decode a progressive image is not bounded by its dimensions.
  if (tj3Get(decoder, TJPARAM_PROGRESSIVE) != 0 || tj3Get(decoder, TJPARAM_ARITHMETIC) != 0 ||
      tj3Get(decoder, TJPARAM_LOSSLESS) != 0 || tj3Get(decoder, TJPARAM_PRECISION) != 8 ||
      tj3Get(decoder, TJPARAM_COLORSPACE) != TJCS_YCbCr) {
    return absl::DataLossError("expected a baseline JPEG image with 8-bit YCbCr samples");
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<std::string> EncodeJpegFrame(const ImageLayout& layout, int quality,
                                           std::string_view row) {
  std::string interleaved;
  if (layout.depth == 1) {
    interleaved.resize(row.size());
    ForEachPlanarElement(layout, [input = row.data(), output = interleaved.data()](
                                     int64_t from, int64_t to) { output[to] = input[from]; });
    row = interleaved;
  }
  const Handle encoder = CreateHandle(TJINIT_COMPRESS);
  tj3Set(encoder.get(), TJPARAM_QUALITY, quality);
  tj3Set(encoder.get(), TJPARAM_SUBSAMP,
         quality >= kMinQualityWithoutSubsampling ? TJSAMP_444 : TJSAMP_420);
  unsigned char* buffer = nullptr;
  size_t size = 0;
  const int result = tj3Compress8(encoder.get(), AsUnsigned(row), static_cast<int>(layout.width),
                                  /*pitch=*/0, GetJpegHeight(layout), TJPF_RGB, &buffer, &size);
  const std::unique_ptr<unsigned char, decltype(&tj3Free)> owned_buffer(buffer, &tj3Free);
  if (result != 0 || size >= row.size()) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(buffer), size);
}

absl::Status CheckJpegFrame(const ImageLayout& layout, std::string_view data) {
  return ReadHeader(CreateHandle(TJINIT_DECOMPRESS).get(), layout, data);
}

absl::Status DecodeJpegFrame(const ImageLayout& layout, std::string_view data,
                             std::span<char> row) {
  const Handle decoder = CreateHandle(TJINIT_DECOMPRESS);
  tj3Set(decoder.get(), TJPARAM_STOPONWARNING, 1);
  ABSL_RETURN_IF_ERROR(ReadHeader(decoder.get(), layout, data));
  std::string interleaved(layout.depth == 1 ? row.size() : 0, '\0');
  char* const pixels = interleaved.empty() ? row.data() : interleaved.data();
  if (tj3Decompress8(decoder.get(), AsUnsigned(data), data.size(),
                     reinterpret_cast<unsigned char*>(pixels), /*pitch=*/0, TJPF_RGB) != 0) {
    return MakeDecodeError(decoder.get());
  }
  if (!interleaved.empty()) {
    ForEachPlanarElement(layout, [pixels, output = row.data()](int64_t to, int64_t from) {
      output[to] = pixels[from];
    });
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
