#include "daggerfleet/core/config/config.h"

#include "daggerfleet/core/util/random.h"
#include "harness/test_util.h"

namespace daggerfleet {
namespace {

TEST(ConfigTest, ParsesEquivalentSpellings) {
  const std::string_view spellings[] = {
      "task: road\nmethod: bc\nlabels: 20000\nmodel: {layers: [7, 11]}",
      "\xEF\xBB\xBF---\r\nTask: {Name: road}\r\n\r\nMETHOD: BC  # cloning\r\nlabels: 20_000\r\n"
      "model:\r\n  layers:\r\n    - units: 7\r\n    - 11\r\n",
      R"({"task": "road", "method": "bc", "labels": 2e4, "model": {"layers": [7, 11]}})"};
  for (const std::string_view yaml : spellings) {
    SCOPED_TRACE(yaml);
    v1::Config config;
    ASSERT_EQ(GetErrorMessage(MergeYaml(yaml, config)), "");
    EXPECT_EQ(config.task().name(), "road");
    EXPECT_EQ(config.method(), v1::Config::BC);
    EXPECT_EQ(config.labels(), 20000);
    ASSERT_EQ(config.model().layers_size(), 2);
    EXPECT_EQ(config.model().layers(1).units(), 11);
  }
}

TEST(ConfigTest, ErrorNamesItsCause) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"task: road\nlables: 5", "line 2: unknown config key 'lables'; did you mean 'labels'?"},
      {"learning_rate: 1", "did you mean 'learner.learning_rate'?"},
      {"model:\n  member: 3", "line 2: unknown config key 'model.member'"},
      {"labels: many", "labels: expected an integer, such as 20000 or 20_000, got 'many'"},
      {"labels: 20.000", "expected an integer"},
      {"seconds: .nan", "seconds: expected a number"},
      {"method: dager", "method: expected one of dagger, bc"},
      {"labels: 1\nLabels: 2", "line 2: duplicate config key 'labels'"},
      {", labels: 1", "is there a stray comma?"},
      {"labels: [1", "not valid YAML"},
      {std::string(100'000, '['), "not valid YAML"},
      {std::string(2 << 20, ' '), "expected at most 1048576 bytes"},
  };
  for (const auto& [yaml, expected] : cases) {
    v1::Config config;
    EXPECT_THAT(GetErrorMessage(MergeYaml(yaml, config)), HasSubstr(expected));
  }
}

TEST(ConfigTest, SuggestsNoKeyIfNoneIsSimilar) {
  v1::Config config;
  EXPECT_EQ(GetErrorMessage(MergeYaml("init: 1", config)), "line 1: unknown config key 'init'");
}

TEST(ConfigTest, MergeSettingChangesOnlyItsKey) {
  v1::Config config;
  ASSERT_EQ(GetErrorMessage(MergeYaml("labels: 9\nmodel: {members: 2, layers: [5]}", config)), "");
  ASSERT_EQ(GetErrorMessage(MergeSetting("model.members=3", config)), "");
  ASSERT_EQ(GetErrorMessage(MergeSetting("labels=null", config)), "");
  EXPECT_EQ(config.model().members(), 3);
  EXPECT_EQ(config.model().layers_size(), 1);
  EXPECT_FALSE(config.has_labels());
  EXPECT_THAT(GetErrorMessage(MergeSetting("labels", config)), HasSubstr("expected key=value"));
}

TEST(ConfigTest, ParsesEpisodeFilters) {
  v1::Config config;
  ASSERT_EQ(GetErrorMessage(MergeYaml(R"(sampling:
  episodes: {success: yes, exclude-tags: slip, ids: [4294967296, 7]}
  weights:
    - episodes: {task: 3, tags: [a, b]}
      weight: 2.5)",
                                      config)),
            "");
  const v1::EpisodeFilter& filter = config.sampling().episodes();
  EXPECT_TRUE(filter.success());
  EXPECT_THAT(filter.exclude_tags(), testing::ElementsAre("slip"));
  EXPECT_THAT(filter.ids(), testing::ElementsAre(4294967296, 7));
  EXPECT_EQ(config.sampling().weights(0).episodes().task(), "3");
  EXPECT_EQ(config.sampling().weights(0).weight(), 2.5);
}

TEST(ConfigTest, NewSafeActionReplacesHold) {
  for (const std::string_view setting : {"controls.safe=[1]", "controls.safe=null"}) {
    v1::Config config;
    CHECK_OK(MergeSetting("controls.safe=hold", config));
    CHECK_OK(MergeSetting(setting, config));
    EXPECT_FALSE(config.controls().safe_hold()) << setting;
  }
}

TEST(ConfigTest, ConvertedSettingsHaveTheEffectOfEachInTurn) {
  const std::vector<std::string> cases[] = {
      {},
      {"labels=null", "steps=20_000"},
      {"model.members=3", "Model.Layers=[7, 11]", "model.members=4"},
      {"model=null", "model.members=3"},
      {"model.members=3", "model=null"},
      {"task=kart", "task.horizon=9"},
      {R"(sampling.episodes.task="null")", R"(task.path="a: b #c")"},
  };
  for (const std::vector<std::string>& settings : cases) {
    v1::Config expected;
    CHECK_OK(MergeYaml("{labels: 9, task: road, model: {members: 2, layers: [5]}}", expected));
    v1::Config actual = expected;
    for (const std::string& setting : settings) CHECK_OK(MergeSetting(setting, expected));
    const std::string yaml = ConvertSettingsToYaml(settings).value();
    ASSERT_EQ(GetErrorMessage(MergeYaml(yaml, actual)), "") << yaml;
    EXPECT_EQ(actual.SerializeAsString(), expected.SerializeAsString()) << yaml;
  }
  EXPECT_THAT(GetErrorMessage(ConvertSettingsToYaml(std::vector<std::string>{"lables=1"})),
              HasSubstr("did you mean 'labels'"));
}

TEST(ConfigTest, CorruptedYamlIsParsedOrRejected) {
  const std::string valid_yaml =
      "task: road\nlabels: 20\nmodel: {layers: [7, {units: 3}]}\nsync: true\n";
  constexpr std::string_view kCharacters = "{}[]:,-&*!|>'\"#?\n\t 0e.~";
  int rejected_count = 0;
  for (int seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    std::string yaml = valid_yaml;
    for (int i = 0; i < 3; ++i) {
      yaml[random.UniformInt(std::ssize(yaml))] =
          kCharacters[random.UniformInt(std::ssize(kCharacters))];
    }
    v1::Config config;
    const absl::Status status = MergeYaml(yaml, config);
    ASSERT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << yaml;
    rejected_count += status.ok() ? 0 : 1;
  }
  EXPECT_GT(rejected_count, 1000);
}

}  // namespace
}  // namespace daggerfleet
