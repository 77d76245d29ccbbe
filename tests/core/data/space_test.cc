#include "daggerfleet/core/data/space.h"

#include "harness/test_util.h"
#include "harness/test_vectors.h"

namespace daggerfleet {
namespace {

TEST(SpaceTest, RejectsMalformedAndOversizedFields) {
  const std::pair<v1::Field, std::string_view> cases[] = {
      {Box({3}, 1, -1), "expected low <= high"},
      {Box({0}, 0, 1), "expected 1 to"},
      {Box({1 << 20, 1 << 20, 1 << 30}, 0, 1), "expected at most 64 MiB"},
      {Box({(1 << 24) + 1}, 0, 1), "expected at most 64 MiB (67108864 bytes)"},
      {MultiBinary((1 << 21) + 1), "expected 1 to 2097152 elements"},
      {Box({2}, 0, 1, "complex64"), "got the dtype 'complex64'"},
      {Discrete(int64_t{1} << 40), "span at most 2097152 classes"},
  };
  for (const auto& [field, expected] : cases) {
    EXPECT_THAT(GetErrorMessage(ValidateSpaces(MakeSpaces(field, Discrete(2)))),
                HasSubstr(expected));
  }
}

TEST(SpaceTest, ObservationLimitAppliesToTheSumOfTheFields) {
  v1::Spaces spaces = MakeSpaces(Box({4096, 4096, 3}, 0, 255, "uint8"), Discrete(2));
  spaces.mutable_observation(0)->set_key("camera");
  *spaces.add_observation() = Box({2048, 2048}, 0, 10);
  spaces.mutable_observation(1)->set_key("depth");
  EXPECT_EQ(GetErrorMessage(CheckSameSpaces(spaces, spaces, "the run")), "");
  *spaces.add_observation() = Box({1}, 0, 1, "uint8");
  spaces.mutable_observation(2)->set_key("state");
  EXPECT_THAT(GetErrorMessage(ValidateSpaces(spaces)),
              HasSubstr("at most 64 MiB (67108864 bytes) in one observation, got 67108865"));
}

v1::Spaces MakeNamedSpaces(const std::vector<std::string>& action_names) {
  v1::Spaces spaces = MakeSmallSpaces();
  spaces.mutable_action()->mutable_names()->Assign(action_names.begin(), action_names.end());
  return spaces;
}

TEST(SpaceTest, ElementNamesAreComparedIfBothSpacesHaveThem) {
  const v1::Spaces named = MakeNamedSpaces({"pan", "lift"});
  EXPECT_EQ(GetErrorMessage(CheckSameSpaces(MakeSmallSpaces(), named, "the run")), "");
  const std::pair<std::vector<std::string>, std::string_view> cases[] = {
      {{}, ""},
      {{"pan", "lift"}, ""},
      {{"lift", "pan"},
       "action: the run has the element names [pan, lift], got [lift, pan]; element 0 is 'lift' "
       "instead of 'pan'"},
      {{"pan"}, "action: expected a name for each of 2 elements, got 1 names"},
      {{"pan", "pan"}, "action: expected distinct element names, got 'pan' twice"},
      {{"pan", ""}, "action: expected element names of 1 to 128 bytes, got 0 bytes"},
  };
  for (const auto& [names, expected] : cases) {
    EXPECT_EQ(GetErrorMessage(CheckSameSpaces(named, MakeNamedSpaces(names), "the run")), expected);
  }
}

TEST(SpaceTest, NeutralValueMatchesTestVectors) {
  for (const Json& vector : LoadTestVectors("neutral_value")) {
    SCOPED_TRACE(vector["name"].get<std::string>());
    EXPECT_EQ(AsDoubles(MakeNeutralValue(ParseMessage<v1::Field>(vector["field"]))),
              vector["expected"].get<std::vector<double>>());
  }
}

TEST(ValueTest, OwnsACopyOfItsElements) {
  std::vector<float> buffer = {1, 2};
  const Value value(buffer);
  buffer[0] = 9;
  EXPECT_THAT(value.As<float>(), ::testing::ElementsAre(1, 2));
}

}  // namespace
}  // namespace daggerfleet
