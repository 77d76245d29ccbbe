// Reads the camera images that a driving log refers to.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_FRAME_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_FRAME_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace daggerfleet::csv {

struct Frame {
  std::vector<int64_t> shape;  // Height, width, 3.
  std::string rgb;
};

// Decodes the JPEG file `file_name`, which is in `log_directory` or in its subdirectory IMG.
// InvalidArgument: the file is not a complete JPEG image, or exceeds kMaxObservationBytes when
// decoded.
absl::StatusOr<Frame> ReadFrame(const std::filesystem::path& log_directory,
                                const std::string& file_name);

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_FRAME_H_
