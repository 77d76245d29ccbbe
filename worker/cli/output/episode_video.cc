#include "daggerfleet/worker/cli/output/episode_video.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/worker/cli/output/gif.h"

namespace daggerfleet::cli {
namespace {

// In pixels.
constexpr int kMinWidth = 280;
constexpr int kCaptionHeight = 18;
constexpr int kCaptionMargin = 5;
constexpr int kDoubtCaptionWidth = 100;
constexpr int kChartHeight = 36;
constexpr int kChartMargin = 2;

constexpr int kCentisecondsPerFrame = 7;
constexpr Color kBackgroundColor = {26, 26, 26};
constexpr Color kForegroundColor = {255, 255, 255};

Color GetControllerColor(bool handed_over) {
  return handed_over ? Color{255, 153, 51} : Color{102, 204, 255};
}

}  // namespace

void EpisodeVideo::AddFrame(Image image, float doubt, bool handed_over) {
  if (frames_.size() < kMaxFrames) frames_.emplace_back(std::move(image), doubt, handed_over);
}

absl::Status EpisodeVideo::Save(const std::string& path) const {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes,
                        EncodeGif(frames_.size(), kCentisecondsPerFrame,
                                  [&](size_t index) { return RenderFrame(index); }));
  return ReplaceFile(path, bytes);
}

Image EpisodeVideo::RenderFrame(size_t index) const {
  const auto& [image, doubt, handed_over] = frames_[index];
  const int scale = (kMinWidth + image.width - 1) / image.width;
  const int scaled_height = image.height * scale;
  Image canvas(image.width * scale, scaled_height + kCaptionHeight + kChartHeight,
               kBackgroundColor);
  for (int y = 0; y < scaled_height; ++y) {
    for (int x = 0; x < canvas.width; ++x) canvas.at(x, y) = image.at(x / scale, y / scale);
  }
  const int caption_top = scaled_height + kCaptionMargin;
  DrawText(canvas, kCaptionMargin, caption_top, handed_over ? fallback_name_ : "POLICY",
           GetControllerColor(handed_over));
  DrawText(canvas, canvas.width - kDoubtCaptionWidth, caption_top,
           absl::StrFormat("DOUBT %.3F", doubt), kForegroundColor);
  DrawDoubtChart(index, canvas);
  return canvas;
}

void EpisodeVideo::DrawDoubtChart(size_t last_index, Image& canvas) const {
  double axis_max = std::max(1e-9, 1.1 * threshold_.value_or(0));
  for (const Frame& frame : frames_) {
    if (std::isfinite(frame.doubt)) axis_max = std::max<double>(axis_max, frame.doubt);
  }
  const auto get_y = [&](double doubt) {
    return canvas.height - kChartMargin -
           std::min(doubt / axis_max, 1.0) * (kChartHeight - 2 * kChartMargin);
  };
  const double bar_width = canvas.width / static_cast<double>(frames_.size());
  for (size_t i = 0; i <= last_index; ++i) {
    const double left = static_cast<double>(i) * bar_width;
    canvas.FillRectangle(left, get_y(frames_[i].doubt), left + std::max(bar_width, 1.0),
                         canvas.height, GetControllerColor(frames_[i].handed_over));
  }
  if (threshold_) {
    const double y = get_y(*threshold_);
    canvas.FillRectangle(0, y - 1, canvas.width, y, kForegroundColor);
  }
}

}  // namespace daggerfleet::cli
