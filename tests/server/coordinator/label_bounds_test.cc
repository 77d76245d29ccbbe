#include "daggerfleet/server/coordinator/label_bounds.h"

#include "harness/test_util.h"

namespace daggerfleet {

namespace {

// Checks `repeat_count` copies of `labels` against an action with the bounds -0.1 and 0.1.
absl::Status CheckLabels(const std::vector<Value>& labels, int repeat_count) {
  const v1::Spaces spaces = MakeSpaces(Box({1}, -1, 1), Box({2}, -0.1, 0.1));
  const Observation observation = {Value{0.F}};
  const Value zero{0.F, 0.F};
  BatchBuilder builder(spaces);
  CHECK_OK(builder.Add({.observation = &observation, .action = &zero}));  // It has no label.
  for (const Value& label : labels) {
    CHECK_OK(builder.Add({.observation = &observation, .action = &label, .label = &label}));
  }
  const v1::Batch batch = builder.Take();
  LabelBounds bounds(spaces.action());
  for (int i = 0; i < repeat_count; ++i) bounds.AddBatch(batch);
  return bounds.CheckLabels();
}

TEST(LabelBoundsTest, RejectsOnlyLabelsThatAreAlwaysOutOfBounds) {
  const struct {
    std::string_view name;
    std::vector<Value> labels;
    int repeat_count;
    bool expected_ok;
  } cases[] = {
      {"no labels", {}, 1, true},
      {"on the bounds, after rounding", {{0.1F, -0.1F}}, 50, true},
      {"overshoot", {{5.F, 0.F}, {0.F, 5.F}}, 50, true},
      {"all outside", {{5.F, -5.F}}, 1, false},
      {"one element outside in a few labels", {{0.F, 5.F}}, 19, true},
      {"one element always outside", {{0.F, 5.F}, {0.F, -5.F}}, 10, false},
  };
  for (const auto& [name, labels, repeat_count, expected_ok] : cases) {
    EXPECT_EQ(CheckLabels(labels, repeat_count).ok(), expected_ok) << name;
  }
}

TEST(LabelBoundsTest, ErrorNamesTheBoundsAndTheRange) {
  EXPECT_THAT(
      GetErrorMessage(CheckLabels({{0.F, 15.F}, {0.F, 75.F}}, 10)),
      HasSubstr("element 1 within the action space's bounds, -0.1 to 0.1, but all 20 of its "
                "labels are outside them, and range from 15 to 75"));
}

}  // namespace

}  // namespace daggerfleet
