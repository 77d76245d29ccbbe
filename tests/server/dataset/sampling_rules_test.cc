#include "daggerfleet/server/dataset/sampling_rules.h"

#include <utility>

#include "server/dataset/stored_run.h"

namespace daggerfleet {
namespace {

StoredEpisode MakeEpisode(std::string_view attributes_text) {
  return {.id = 7,
          .source = "robot7:4242",
          .token = "fleet",
          .attributes = ParseMessage<v1::EpisodeAttributes>(attributes_text)};
}

TEST(EpisodeMatcherTest, RequiresEveryFieldThatIsSet) {
  const StoredEpisode episode =
      MakeEpisode("success: false, task: 'lift', tags: {names: ['a', 'b']}");
  for (const char* text :
       {"", "ids: [3, 7]", "success: false", "task: 'lift'", "tags: ['b', 'a']",
        "exclude_tags: ['c']", "failed: false", "worker: 'robot7'", "worker: 'fleet'"}) {
    EXPECT_TRUE(EpisodeMatcher(ParseMessage<v1::EpisodeFilter>(text)).Matches(episode)) << text;
  }
  for (const char* text : {"ids: [3]", "success: true", "task: ''", "task: 'lif'",
                           "tags: ['a', 'c']", "exclude_tags: ['c', 'b']", "failed: true",
                           "worker: 'robot'", "task: 'lift', failed: true"}) {
    EXPECT_FALSE(EpisodeMatcher(ParseMessage<v1::EpisodeFilter>(text)).Matches(episode)) << text;
  }
}

TEST(SamplingRulesTest, MultipliesTheWeightsOfMatchingRules) {
  const auto sampling = ParseMessage<v1::Config::Sampling>(R"(
      episodes: {exclude_tags: ['bad']},
       weights: [{episodes: {success: true}, weight: 4}, {episodes: {task: 'lift'}, weight: 0.5},
                 {episodes: {success: false}, weight: 0}])");
  const std::pair<std::string_view, double> cases[] = {
      {"", 1},
      {"success: true", 4},
      {"success: true, task: 'lift'", 2},
      {"success: false, task: 'lift'", 0},
      {"success: true, tags: {names: ['bad']}", 0}};
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(ComputeEpisodeWeight(sampling, MakeEpisode(text)), expected) << text;
  }
}

TEST(SamplingRulesTest, ErrorsNameTheKey) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"correction_share: 1, weights: [{weight: 0}]", ""},
      {"correction_share: 1.5", "sampling.correction_share: expected 0 to 1, got 1.5"},
      {"weights: [{weight: -1}]", "sampling.weights[0].weight: expected 0 to 1e+06, got -1"},
      {"weights: [{episodes: {task: 'a'}}]",
       "sampling.weights[0].weight: expected 0 to 1e+06, got none"},
      {"episodes: {tags: ['']}",
       "sampling.episodes.tags: expected 1 to 128 bytes for each tag, got 0"}};
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(GetErrorMessage(ValidateSampling(ParseMessage<v1::Config::Sampling>(text))),
              expected);
  }
}

}  // namespace
}  // namespace daggerfleet
