// Builds the views of a step that the dashboard displays.

#ifndef DAGGERFLEET_CORE_DATA_VIEW_H_
#define DAGGERFLEET_CORE_DATA_VIEW_H_

#include <span>
#include <string_view>

#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/image_layout.h"
#include "daggerfleet/core/data/value.h"
#include "daggerfleet/v1/console.pb.h"

namespace daggerfleet {

// Sets the defaults of `controls.rate` and `controls.safe`, which a worker needs while the server
// is unreachable. With `safe_hold`, `safe` stays empty.
void FillControlDefaults(const v1::Field& action, v1::Config::Controls& controls);

v1::View::Driver ToDriver(ControlMode mode);

// Adds the first 64 elements of the observation and of the action. With `include_image`, also adds
// the observation's first uint8 image.
void AddStepToView(const v1::Spaces& spaces, const Observation& observation, const Value& action,
                   bool include_image, v1::View& view);
// Adds the last frame of a stack, subsampled to at most 640 pixels per side. A large, noisy image
// is compressed with JPEG, and any other with zlib.
void AddImageToView(const ImageLayout& layout, std::string_view bytes, v1::View& view);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_DATA_VIEW_H_
