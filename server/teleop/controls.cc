#include "daggerfleet/server/teleop/controls.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/data/view.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {
namespace {

using Controls = v1::Config::Controls;

// An analog input counts as pressed at or above this value.
constexpr double kPressedThreshold = 0.5;
constexpr double kDefaultHoldSeconds = 3;

// The default inputs that move one action element toward its lower and upper bounds.
struct InputPair {
  std::string_view lower;
  std::string_view upper;
};
// For each of the first four action elements: a pair of keys, and a gamepad axis.
constexpr std::array<std::array<InputPair, 2>, 4> kDefaultInputs = {{
    {{{"ArrowLeft", "ArrowRight"}, {"axis0-", "axis0+"}}},
    {{{"ArrowDown", "ArrowUp"}, {"axis1+", "axis1-"}}},
    {{{"KeyA", "KeyD"}, {"axis2-", "axis2+"}}},
    {{{"KeyS", "KeyW"}, {"axis3+", "axis3-"}}},
}};

// Returns a value in [0, 1]. A missing input and NaN yield 0.
double GetInputValue(const OperatorInputs& inputs, const std::string& name) {
  const auto it = inputs.find(name);
  return it != inputs.end() && it->second > 0 ? std::min(it->second, 1.0) : 0;
}

bool IsDecimalNumber(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

// Whether `name` is a gamepad input, or has the form of a browser's KeyboardEvent.code.
bool IsValidInputName(std::string_view name) {
  if (absl::ConsumePrefix(&name, "button")) return IsDecimalNumber(name);
  if (absl::ConsumePrefix(&name, "axis")) {
    return (absl::ConsumeSuffix(&name, "+") || absl::ConsumeSuffix(&name, "-")) &&
           IsDecimalNumber(name);
  }
  // These have the right form, but the real codes are ArrowLeft, ShiftLeft and so on.
  constexpr auto kCommonMistakes =
      std::to_array<std::string_view>({"Left", "Right", "Up", "Down", "Shift", "Control", "Alt"});
  return name.size() > 1 && absl::ascii_isupper(name[0]) &&
         std::ranges::all_of(name, absl::ascii_isalnum) &&
         !std::ranges::contains(kCommonMistakes, name);
}

// Rejects names that no browser sends, because their bindings would silently have no effect.
absl::Status ValidateInputName(std::string_view config_key, std::string_view name) {
  if (IsValidInputName(name)) return absl::OkStatus();
  return InvalidArgument(
      "controls.%s: expected an input such as Space, ArrowLeft, KeyW, ShiftLeft, button0 or "
      "axis0-, got '%s'",
      config_key, name);
}

absl::Status ValidateAction(std::string_view config_key, const v1::Field& field,
                            std::span<const double> action) {
  if (std::ssize(action) != GetElementCount(field)) {
    return InvalidArgument("controls.%s: expected %d numbers, one per action element, got %d",
                           config_key, GetElementCount(field), action.size());
  }
  for (int64_t i = 0; i < std::ssize(action); ++i) {
    // The bounds may have been rounded to float32.
    const double tolerance = 1e-6 * std::abs(action[i]);
    const bool is_within_bounds = action[i] + tolerance >= GetLowerBound(field, i) &&
                                  action[i] - tolerance <= GetUpperBound(field, i) &&
                                  std::abs(action[i]) < kMaxMagnitude;
    const bool fits_dtype = IsFloating(field.dtype()) || action[i] == std::round(action[i]);
    if (!is_within_bounds || !fits_dtype) {
      return InvalidArgument("controls.%s[%d]: expected a %s from %g to %g, got %g", config_key, i,
                             field.dtype(), GetLowerBound(field, i), GetUpperBound(field, i),
                             action[i]);
    }
  }
  return absl::OkStatus();
}

// Returns the action from which the offsets of keys are measured.
std::vector<double> GetBaseAction(const Controls& controls, const v1::Field& field) {
  if (controls.rest().empty()) return AsDoubles(MakeNeutralValue(field));
  return {controls.rest().begin(), controls.rest().end()};
}

// Binds `input` to the base action with `element` set to `value`, unless that is the rest action.
// An infinite `value` moves the element by 1 in its direction.
void AddKeyBinding(std::string_view input, const v1::Field& field, int element, double value,
                   Controls& controls) {
  if (!controls.rest().empty() && value == controls.rest(element)) return;
  std::vector<double> action = GetBaseAction(controls, field);
  action[element] = std::isinf(value) ? action[element] + std::copysign(1, value) : value;
  v1::Config::Key& key = *controls.add_keys();
  key.set_input(input);
  key.mutable_action()->Assign(action.begin(), action.end());
}

void AddDefaultKeyBindings(const v1::Field& field, Controls& controls) {
  const int64_t element_count = std::min<int64_t>(GetElementCount(field), kDefaultInputs.size());
  for (int element = 0; element < element_count; ++element) {
    for (const InputPair& inputs : kDefaultInputs[element]) {
      AddKeyBinding(inputs.lower, field, element, GetLowerBound(field, element), controls);
      AddKeyBinding(inputs.upper, field, element, GetUpperBound(field, element), controls);
    }
  }
  if (field.kind() != v1::Field::DISCRETE) return;
  for (int digit = 0; digit < std::min<int64_t>(GetClassCount(field), 10); ++digit) {
    AddKeyBinding(absl::StrCat("Digit", digit), field, 0, GetLowerBound(field, 0) + digit,
                  controls);
  }
}

// A key that moves the robot must not also mark an outcome. If the default does, `key` stays empty.
absl::Status ResolveOutcomeKey(std::string_view config_key, std::string_view default_key,
                               const Controls& controls, std::string& key) {
  const auto is_bound = [&](std::string_view input) {
    return std::ranges::contains(controls.take(), input) ||
           std::ranges::contains(controls.keys(), input, &v1::Config::Key::input);
  };
  if (key.empty()) {
    if (!is_bound(default_key)) key = default_key;
    return absl::OkStatus();
  }
  if (is_bound(key) || !absl::ascii_isupper(key[0])) {
    return InvalidArgument(
        "controls.%s: expected a keyboard key such as %s that does not control the robot, got '%s'",
        config_key, default_key, key);
  }
  return ValidateInputName(config_key, key);
}

}  // namespace

absl::StatusOr<Controls> ResolveControls(Controls controls, const v1::Field& action_field) {
  if (!controls.safe().empty()) {
    if (controls.safe_hold()) {
      return InvalidArgument(
          "controls.safe: expected either an action or `hold`, got an action and "
          "`controls.safe_hold: true`");
    }
    ABSL_RETURN_IF_ERROR(ValidateAction("safe", action_field, controls.safe()));
  }
  FillControlDefaults(action_field, controls);
  if (!controls.has_hold_seconds()) controls.set_hold_seconds(kDefaultHoldSeconds);
  // The negated comparisons also reject NaN.
  if (!(controls.rate() >= 0.1 && controls.rate() <= 1000)) {
    return InvalidArgument("controls.rate: expected 0.1 to 1000, got %g", controls.rate());
  }
  if (!(controls.hold_seconds() >= 0 && controls.hold_seconds() <= 3600)) {
    return InvalidArgument("controls.hold_seconds: expected 0 to 3600, got %g",
                           controls.hold_seconds());
  }
  if (controls.take().empty()) {
    controls.add_take("Space");
    controls.add_take("button7");
  }
  if (controls.rest().empty()) {
    *controls.mutable_rest() = controls.safe();
  } else {
    ABSL_RETURN_IF_ERROR(ValidateAction("rest", action_field, controls.rest()));
  }
  for (const std::string& input : controls.take()) {
    ABSL_RETURN_IF_ERROR(ValidateInputName("take", input));
  }
  for (int i = 0; i < controls.keys_size(); ++i) {
    const v1::Config::Key& key = controls.keys(i);
    ABSL_RETURN_IF_ERROR(ValidateInputName(absl::StrFormat("keys[%d].input", i), key.input()));
    ABSL_RETURN_IF_ERROR(
        ValidateAction(absl::StrFormat("keys[%d].action", i), action_field, key.action()));
  }
  // A robot that holds a Box action is position-controlled. A default key would send one joint to
  // its limit, and the others to zero.
  const bool is_position_controlled = controls.safe_hold() && action_field.kind() == v1::Field::BOX;
  if (controls.keys().empty() && !is_position_controlled)
    AddDefaultKeyBindings(action_field, controls);
  ABSL_RETURN_IF_ERROR(
      ResolveOutcomeKey("success_key", "KeyY", controls, *controls.mutable_success_key()));
  ABSL_RETURN_IF_ERROR(
      ResolveOutcomeKey("failure_key", "KeyN", controls, *controls.mutable_failure_key()));
  if (!controls.success_key().empty() && controls.success_key() == controls.failure_key()) {
    return InvalidArgument("controls.failure_key: '%s' is also controls.success_key",
                           controls.failure_key());
  }
  return controls;
}

bool IsTakeoverPressed(const Controls& controls, const OperatorInputs& inputs) {
  return std::ranges::any_of(controls.take(), [&](const std::string& input) {
    return GetInputValue(inputs, input) >= kPressedThreshold;
  });
}

std::vector<double> MapInputsToAction(const Controls& controls, const v1::Field& action_field,
                                      const OperatorInputs& inputs) {
  const std::vector<double> base = GetBaseAction(controls, action_field);
  const bool is_box = action_field.kind() == v1::Field::BOX;
  std::vector<double> action = base;
  bool is_key_pressed = false;
  for (const v1::Config::Key& key : controls.keys()) {
    const double input_value = GetInputValue(inputs, key.input());
    if (input_value == 0 || (!is_box && input_value < kPressedThreshold)) continue;
    is_key_pressed = true;
    for (int i = 0; i < key.action_size(); ++i) {
      if (is_box) {
        action[i] += input_value * (key.action(i) - base[i]);
      } else if (key.action(i) != base[i]) {
        action[i] = key.action(i);
      }
    }
  }
  if (!is_key_pressed && controls.rest().empty()) return {};
  for (int64_t i = 0; i < std::ssize(action); ++i) {
    action[i] = std::clamp(IsFloating(action_field.dtype()) ? action[i] : std::round(action[i]),
                           GetLowerBound(action_field, i), GetUpperBound(action_field, i));
  }
  return action;
}

}  // namespace daggerfleet
