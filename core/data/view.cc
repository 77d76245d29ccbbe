#include "daggerfleet/core/data/view.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "daggerfleet/core/data/jpeg_codec.h"
#include "daggerfleet/core/data/space.h"
#include "zlib.h"

namespace daggerfleet {
namespace {

constexpr int kMaxElementsInView = 64;
constexpr int64_t kMaxImageSide = 640;
// For a noisy VGA frame, zlib takes 20 times as long as JPEG, and its output is 20 times as large.
constexpr size_t kMinJpegBytes = 256 << 10;
constexpr size_t kSampleBytes = 8 << 10;
constexpr int kJpegQuality = 80;

void AddElements(const Value& value, google::protobuf::RepeatedField<double>& out) {
  const std::string_view prefix =
      value.bytes().substr(0, (kMaxElementsInView - out.size()) * GetDtypeSize(value.dtype()));
  for (const double element : AsDoubles(Value::FromBytes(value.dtype(), prefix))) out.Add(element);
}

std::string CompressWithZlib(std::string_view bytes) {
  uLongf size = compressBound(bytes.size());
  std::string compressed(size, '\0');
  CHECK_EQ(compress2(reinterpret_cast<Bytef*>(compressed.data()), &size,
                     reinterpret_cast<const Bytef*>(bytes.data()), bytes.size(), Z_BEST_SPEED),
           Z_OK);
  compressed.resize(size);
  return compressed;
}

// Returns whether the image is large, and zlib does not reduce a sample of it to a quarter.
bool IsCameraImage(std::string_view rgb) {
  return rgb.size() >= kMinJpegBytes &&
         CompressWithZlib(rgb.substr(rgb.size() / 2, kSampleBytes)).size() > kSampleBytes / 4;
}

}  // namespace

void FillControlDefaults(const v1::Field& action, v1::Config::Controls& controls) {
  if (!controls.has_rate()) controls.set_rate(10);
  if (!controls.safe().empty() || controls.safe_hold()) return;
  for (const double element : AsDoubles(MakeNeutralValue(action))) controls.add_safe(element);
}

v1::View::Driver ToDriver(ControlMode mode) {
  switch (mode) {
    case ControlMode::kExpert:
      return v1::View::EXPERT;
    case ControlMode::kSafetyStop:
      return v1::View::STOPPED;
    case ControlMode::kStandby:
      return v1::View::WAITING;
    default:
      return v1::View::NOVICE;
  }
}

void AddStepToView(const v1::Spaces& spaces, const Observation& observation, const Value& action,
                   bool include_image, v1::View& view) {
  for (int f = 0; f < spaces.observation_size(); ++f) {
    const auto image = GetImageLayout(spaces.observation(f));
    if (!image) {
      AddElements(observation[f], *view.mutable_observation());
    } else if (include_image && view.picture().empty() && observation[f].dtype() == "uint8") {
      AddImageToView(*image, observation[f].bytes(), view);
    }
  }
  AddElements(action, *view.mutable_action());
}

void AddImageToView(const ImageLayout& layout, std::string_view bytes, v1::View& view) {
  const int64_t stride = (std::max(layout.height, layout.width) - 1) / kMaxImageSide + 1;
  const int64_t plane_size = layout.height * layout.width * layout.depth;
  const bool is_planar = layout.depth == 1 && layout.planes == 3;
  const int64_t frame_offset = is_planar ? 0 : (layout.planes - 1) * plane_size;
  const int64_t channel_stride = is_planar ? plane_size : layout.depth >= 3 ? 1 : 0;
  view.set_height(static_cast<int32_t>((layout.height - 1) / stride + 1));
  view.set_width(static_cast<int32_t>((layout.width - 1) / stride + 1));
  std::string rgb(size_t{3} * view.height() * view.width(), '\0');
  char* out = rgb.data();
  for (int64_t y = 0; y < layout.height; y += stride) {
    for (int64_t x = 0; x < layout.width; x += stride) {
      const char* pixel = &bytes[frame_offset + (y * layout.width + x) * layout.depth];
      for (int channel = 0; channel < 3; ++channel) *out++ = pixel[channel * channel_stride];
    }
  }
  if (IsCameraImage(rgb)) {
    const ImageLayout rgb_layout{.height = view.height(), .width = view.width(), .depth = 3};
    if (std::optional<std::string> jpeg = EncodeJpegFrame(rgb_layout, kJpegQuality, rgb)) {
      view.set_picture(*std::move(jpeg));
      view.set_is_jpeg(true);
      return;
    }
  }
  view.set_picture(CompressWithZlib(rgb));
}

}  // namespace daggerfleet
