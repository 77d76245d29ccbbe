// Wraps giflib: encodes animated GIFs, and draws text in its bitmap font.

#ifndef DAGGERFLEET_WORKER_CLI_OUTPUT_GIF_H_
#define DAGGERFLEET_WORKER_CLI_OUTPUT_GIF_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/worker/image.h"

namespace daggerfleet::cli {

// Draws ASCII `text` in 8x8 pixel characters, clipped to `image`.
void DrawText(Image& image, int left, int top, std::string_view text, Color color);

// Returns the bytes of a looping GIF, with colors quantized to a fixed palette. `render_frame` is
// called once for each index in order, and must return images of one size. `frame_count` must be
// positive.
absl::StatusOr<std::string> EncodeGif(size_t frame_count, int centiseconds_per_frame,
                                      absl::FunctionRef<Image(size_t)> render_frame);

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_OUTPUT_GIF_H_
