#include "daggerfleet/client/cpp/csv/frame.h"

#include <memory>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/limits.h"
#include "turbojpeg.h"

namespace daggerfleet::csv {

absl::StatusOr<Frame> ReadFrame(const std::filesystem::path& log_directory,
                                const std::string& file_name) {
  std::filesystem::path path = log_directory / file_name;
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    path = log_directory / "IMG" / file_name;
  }
  ABSL_ASSIGN_OR_RETURN(const std::string jpeg, ReadFile(path, kMaxMessageBytes));
  const auto* const jpeg_bytes = reinterpret_cast<const unsigned char*>(jpeg.data());
  const std::unique_ptr<void, void (*)(tjhandle)> decoder(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  const auto make_decode_error = [&] {
    return InvalidArgument("%s is not a complete JPEG file: %s", file_name,
                           tj3GetErrorStr(decoder.get()));
  };
  if (tj3DecompressHeader(decoder.get(), jpeg_bytes, jpeg.size()) != 0) return make_decode_error();
  const int64_t height = tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT);
  const int64_t width = tj3Get(decoder.get(), TJPARAM_JPEGWIDTH);
  const int64_t element_count = height * width * 3;
  if (element_count > kMaxObservationBytes) {
    return InvalidArgument("%s: expected an image of at most %d bytes, got %d", file_name,
                           kMaxObservationBytes, element_count);
  }
  Frame frame{.shape = {height, width, 3}, .rgb = std::string(element_count, '\0')};
  if (tj3Decompress8(decoder.get(), jpeg_bytes, jpeg.size(),
                     reinterpret_cast<unsigned char*>(frame.rgb.data()), 0, TJPF_RGB) != 0) {
    return make_decode_error();
  }
  return frame;
}

}  // namespace daggerfleet::csv
