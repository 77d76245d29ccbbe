#include "daggerfleet/server/teleop/controls.h"

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

absl::StatusOr<v1::Config::Controls> ParseControls(const std::string& yaml,
                                                   const v1::Field& action_field) {
  v1::Config config;
  CHECK_OK(MergeYaml("controls: " + yaml, config));
  return ResolveControls(config.controls(), action_field);
}

TEST(ControlsTest, OutcomeKeysNeverControlTheRobot) {
  const v1::Field box = Box({1}, -1, 1);
  EXPECT_EQ(ParseControls("{}", box)->success_key(), "KeyY");
  const v1::Config::Controls controls = ParseControls("{take: [KeyY]}", box).value();
  EXPECT_EQ(controls.success_key(), "");
  EXPECT_EQ(controls.failure_key(), "KeyN");
  EXPECT_THAT(GetErrorMessage(ParseControls("{failure_key: ArrowLeft}", box)),
              HasSubstr("controls.failure_key: expected a keyboard key"));
  EXPECT_THAT(GetErrorMessage(ParseControls("{success_key: KeyN}", box)),
              HasSubstr("'KeyN' is also controls.success_key"));
}

TEST(ControlsTest, MapsInputsToActions) {
  const v1::Field box = Box(std::vector{-1.0, 0.0}, std::vector{1.0, 6.0});
  const std::string keys =
      "{rest: [0, 4], keys: [{input: KeyA, action: [0.5, 4]}, {input: KeyB, action: [0.75, 6]}]}";
  const struct {
    const char* name;
    v1::Field field;
    std::string yaml;
    std::map<std::string, double> inputs;
    std::vector<double> expected;
  } cases[] = {
      {"nothing pressed", box, keys, {}, {0, 4}},
      {"offsets are added and clamped", box, keys, {{"KeyA", 1}, {"KeyB", 1}}, {1, 6}},
      {"analog inputs scale the offset", box, keys, {{"KeyB", 0.5}}, {0.375, 5}},
      {"out-of-range input values", box, keys, {{"KeyA", 9}, {"KeyB", NAN}}, {0.5, 4}},
      {"default bindings", box, "{}", {{"ArrowLeft", 1}, {"axis1-", 0.5}}, {-1, 3}},
      {"classes are not added", Discrete(5, 1), "{}", {{"Digit1", 1}, {"Digit2", 1}}, {3}},
      {"hold without a key", box, "{safe: hold}", {{"Space", 1}}, {}},
      {"hold has no default keys", box, "{safe: hold}", {{"ArrowUp", 1}}, {}},
      {"hold with a stated key",
       box,
       "{safe: hold, keys: [{input: KeyA, action: [1, 2]}]}",
       {{"KeyA", 1}},
       {1, 2}},
      {"hold with the key of zero", Discrete(3), "{safe: hold}", {{"Digit0", 1}}, {0}},
      {"hold with a rest action", box, "{safe: hold, rest: [0, 4]}", {}, {0, 4}},
      {"infinite bounds", Box({1}, -INFINITY, INFINITY), "{}", {{"ArrowRight", 1}}, {1}},
  };
  for (const auto& [name, field, yaml, inputs, expected] : cases) {
    SCOPED_TRACE(name);
    EXPECT_EQ(MapInputsToAction(ParseControls(yaml, field).value(), field,
                                OperatorInputs(inputs.begin(), inputs.end())),
              expected);
  }
}

TEST(ControlsTest, ErrorsNameTheInvalidKey) {
  const struct {
    std::string yaml;
    std::string expected_error;
  } cases[] = {
      {"{safe: [0, 0]}", "safe: expected 1 numbers"},
      {"{safe: [0.5]}", "safe[0]"},
      {"{safe: [1], safe_hold: true}", "either an action or `hold`"},
      {"{rest: [3]}", "from 0 to 2"},
      {"{take: [w]}", "such as Space"},
      {"{take: [Shift]}", "got 'Shift'"},
      {"{keys: [{input: axis0, action: [1]}]}", "keys[0].input"},
      {"{rate: 0}", "controls.rate"},
  };
  for (const auto& [yaml, expected_error] : cases) {
    EXPECT_THAT(GetErrorMessage(ParseControls(yaml, Discrete(3))), HasSubstr(expected_error));
  }
}

}  // namespace
}  // namespace daggerfleet
