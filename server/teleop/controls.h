// Maps an operator's keyboard and gamepad inputs to an action.

#ifndef DAGGERFLEET_SERVER_TELEOP_CONTROLS_H_
#define DAGGERFLEET_SERVER_TELEOP_CONTROLS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// From an input's name, such as "KeyW" or "axis0+", to how far it is pressed, from 0 to 1.
using OperatorInputs = google::protobuf::Map<std::string, double>;

// Validates `controls` against the action space, and fills in the defaults. With `safe_hold`,
// `safe` stays empty and `rest` has no default.
// InvalidArgument: an input name is unknown, a value is out of range, or an action does not fit
// `action_field`.
absl::StatusOr<v1::Config::Controls> ResolveControls(v1::Config::Controls controls,
                                                     const v1::Field& action_field);

// Whether one of the `controls.take` inputs is pressed. `controls` must be resolved.
bool IsTakeoverPressed(const v1::Config::Controls& controls, const OperatorInputs& inputs);

// Returns an action within the bounds of `action_field`. For a box field, the offsets of the
// pressed keys from `controls.rest` are added. If pressed keys select different classes, the last
// one in `controls.keys` wins. `controls` must be resolved.
//
// Without `controls.rest`, offsets are from the action nearest to zero, and the result is empty if
// no key is pressed, which tells the worker to repeat its last action.
std::vector<double> MapInputsToAction(const v1::Config::Controls& controls,
                                      const v1::Field& action_field, const OperatorInputs& inputs);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_TELEOP_CONTROLS_H_
