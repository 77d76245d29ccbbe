#include "daggerfleet/worker/cli/output/gif.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "gif_lib.h"

namespace daggerfleet::cli {
namespace {

// The palette is a 6x6x6 RGB cube, followed by 40 grays.
constexpr int kBitsPerPixel = 8;
constexpr int kPaletteSize = 1 << kBitsPerPixel;
constexpr int kCubeLevels = 6;
constexpr int kCubeStep = 255 / (kCubeLevels - 1);
constexpr int kCubeSize = kCubeLevels * kCubeLevels * kCubeLevels;
constexpr int kMaxGrayLevel = kPaletteSize - kCubeSize - 1;
// A color is drawn as a gray if its channels differ by less than this.
constexpr int kGrayTolerance = 28;

std::array<GifColorType, kPaletteSize> MakePalette() {
  std::array<GifColorType, kPaletteSize> palette{};
  for (int i = 0; i < kPaletteSize; ++i) {
    const auto get_channel = [&](int stride) {
      return static_cast<GifByteType>(i < kCubeSize ? i / stride % kCubeLevels * kCubeStep
                                                    : (i - kCubeSize) * 255 / kMaxGrayLevel);
    };
    palette.at(i) = {get_channel(kCubeLevels * kCubeLevels), get_channel(kCubeLevels),
                     get_channel(1)};
  }
  return palette;
}

int DivideRounded(int dividend, int divisor) { return (dividend + divisor / 2) / divisor; }

GifPixelType GetPaletteIndex(const Color& color) {
  const auto [min_channel, max_channel] = std::ranges::minmax(color);
  if (max_channel - min_channel < kGrayTolerance) {
    return kCubeSize + DivideRounded((color[0] + color[1] + color[2]) * kMaxGrayLevel, 3 * 255);
  }
  int index = 0;
  for (const int channel : color) index = index * kCubeLevels + DivideRounded(channel, kCubeStep);
  return index;
}

bool WriteHeader(GifFileType* gif, int width, int height) {
  std::array<GifColorType, kPaletteSize> palette = MakePalette();
  const ColorMapObject color_map{kPaletteSize, kBitsPerPixel, false, palette.data()};
  EGifSetGifVersion(gif, /*gif89=*/true);
  return EGifPutScreenDesc(gif, width, height, kBitsPerPixel, 0, &color_map) == GIF_OK &&
         // The Netscape extension, with a loop count of 0, repeats the animation indefinitely.
         EGifPutExtensionLeader(gif, APPLICATION_EXT_FUNC_CODE) == GIF_OK &&
         EGifPutExtensionBlock(gif, 11, "NETSCAPE2.0") == GIF_OK &&
         EGifPutExtensionBlock(gif, 3, "\1\0") == GIF_OK && EGifPutExtensionTrailer(gif) == GIF_OK;
}

bool WriteFrame(GifFileType* gif, const Image& image, int centiseconds) {
  const GraphicsControlBlock timing{DISPOSE_DO_NOT, false, centiseconds, NO_TRANSPARENT_COLOR};
  std::array<GifByteType, 4> extension{};
  EGifGCBToExtension(&timing, extension.data());
  std::vector<GifPixelType> pixels(image.pixels.size());
  std::ranges::transform(image.pixels, pixels.begin(), GetPaletteIndex);
  return EGifPutExtension(gif, GRAPHICS_EXT_FUNC_CODE, extension.size(), extension.data()) ==
             GIF_OK &&
         EGifPutImageDesc(gif, 0, 0, image.width, image.height, false, nullptr) == GIF_OK &&
         EGifPutLine(gif, pixels.data(), static_cast<int>(pixels.size())) == GIF_OK;
}

absl::Status MakeEncodingError(int gif_error) {
  return absl::InternalError(absl::StrCat("cannot encode the GIF: giflib error ", gif_error));
}

}  // namespace

void DrawText(Image& image, int left, int top, std::string_view text, Color color) {
  for (const unsigned char character : text) {
    // A glyph has one byte for each row. The most significant bit is the leftmost pixel.
    const auto& glyph = GifAsciiTable8x8[absl::ascii_isascii(character) ? character : '?'];
    for (int y = 0; y < GIF_FONT_HEIGHT; ++y) {
      for (int x = 0; x < GIF_FONT_WIDTH; ++x) {
        if ((glyph[y] & (0x80 >> x)) != 0)
          image.FillRectangle(left + x, top + y, left + x + 1, top + y + 1, color);
      }
    }
    left += GIF_FONT_WIDTH;
  }
}

absl::StatusOr<std::string> EncodeGif(size_t frame_count, int centiseconds_per_frame,
                                      absl::FunctionRef<Image(size_t)> render_frame) {
  std::string bytes;
  const auto append_bytes = [](GifFileType* gif, const GifByteType* data, int size) {
    static_cast<std::string*>(gif->UserData)->append(data, data + size);
    return size;
  };
  int error = 0;
  GifFileType* gif = EGifOpen(&bytes, append_bytes, &error);
  if (gif == nullptr) return MakeEncodingError(error);
  absl::Status status;
  for (size_t i = 0; status.ok() && i < frame_count; ++i) {
    const Image frame = render_frame(i);
    if ((i == 0 && !WriteHeader(gif, frame.width, frame.height)) ||
        !WriteFrame(gif, frame, centiseconds_per_frame)) {
      status = MakeEncodingError(gif->Error);
    }
  }
  if (EGifCloseFile(gif, &error) != GIF_OK) status.Update(MakeEncodingError(error));
  if (!status.ok()) return status;
  return bytes;
}

}  // namespace daggerfleet::cli
