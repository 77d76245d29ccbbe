// Records an episode as an animated GIF. Below each frame are a caption with the controller and the
// doubt, and a chart of the doubt so far.

#ifndef DAGGERFLEET_WORKER_CLI_OUTPUT_EPISODE_VIDEO_H_
#define DAGGERFLEET_WORKER_CLI_OUTPUT_EPISODE_VIDEO_H_

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "daggerfleet/worker/image.h"

namespace daggerfleet::cli {

// Keeps the frames in memory until Save(). Not thread-safe.
class EpisodeVideo {
 public:
  static constexpr size_t kMaxFrames = 2000;

  // `fallback_name` is the caption of the steps that were handed over. `threshold`, if set, is
  // drawn as a line in the chart.
  EpisodeVideo(std::string fallback_name, std::optional<double> threshold)
      : fallback_name_(std::move(fallback_name)), threshold_(threshold) {}

  // Every `image` must have the same size. Frames after the first kMaxFrames are dropped.
  void AddFrame(Image image, float doubt, bool handed_over);
  // Requires at least one frame. Replaces `path` atomically.
  absl::Status Save(const std::string& path) const;

 private:
  struct Frame {
    Image image;
    float doubt;
    bool handed_over;
  };

  Image RenderFrame(size_t index) const;
  // Draws the doubt of frames 0 to `last_index` along the bottom of `canvas`.
  void DrawDoubtChart(size_t last_index, Image& canvas) const;

  std::string fallback_name_;
  std::optional<double> threshold_;
  std::vector<Frame> frames_;
};

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_OUTPUT_EPISODE_VIDEO_H_
