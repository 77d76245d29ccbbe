#include "daggerfleet/server/config/defaults.h"

#include <string_view>
#include <utility>

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

absl::StatusOr<v1::Config> ResolveYaml(std::string_view yaml) {
  v1::Config config;
  config.set_name("test");
  CHECK_OK(MergeYaml(yaml, config));
  return ResolveConfig(config, MakeSmallSpaces());
}

TEST(ResolveConfigTest, SizesRoundsFromTheBudget) {
  const struct {
    std::string_view yaml;
    int64_t first_labels;
    int64_t labels;
    int staleness;
  } cases[] = {
      {"", 1500, 250, 1},
      {"steps: 100", 30, 16, 1},
      {"labels: 1000000", 10'000, 2000, 1},
      {"rounds: {labels: 7, staleness: 3}", 7, 7, 3},
      {"sync: true\nrounds: {staleness: 3}", 1500, 250, 0},
  };
  for (const auto& [yaml, first_labels, labels, staleness] : cases) {
    SCOPED_TRACE(yaml);
    const v1::Config::Rounds rounds = ResolveYaml(yaml).value().rounds();
    EXPECT_EQ(rounds.first_labels(), first_labels);
    EXPECT_EQ(rounds.labels(), labels);
    EXPECT_EQ(rounds.staleness(), staleness);
  }
}

TEST(ResolveConfigTest, InfersTheGateRuleFromItsThresholds) {
  using Gate = v1::Config::Gate;
  const std::pair<std::string, Gate::Rule> cases[] = {{"{}", Gate::DOUBT},
                                                      {"{discrepancy: 1}", Gate::DISCREPANCY},
                                                      {"{discrepancy: 1, doubt: 1}", Gate::BOTH}};
  for (const auto& [gate, expected] : cases) {
    EXPECT_EQ(ResolveYaml("method: ensemble\ngate: " + gate).value().gate().rule(), expected)
        << gate;
  }
}

TEST(ResolveConfigTest, RejectsInvalidSettings) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"labels: 0", "labels: expected 1 to 1e+12, got 0"},
      {"beta: {decay: 2}", "beta.decay: expected 0 to 1, got 2"},
      {"model: {layers: [16384, 16384]}", "model: expected at most 134217728 parameters"},
      {"target_return: 1\nevaluation: {episodes: 0}", "target_return: requires evaluation"},
      {R"(name: "a\nb")", "no control characters"},
      {"gate: {ask_rate: 0.1}", "gate: requires `method: ensemble`, but method is dagger"},
      {"method: ensemble\ngate: {doubt: 1, spacing: 2}",
       "gate.spacing: has no effect with `rule: doubt` and a fixed gate.doubt"},
      {"target_success: 90", "target_success: expected 0.001 to 1, got 90"},
      {"target_success: 0.9\nevaluation: {episodes: 0}", "target_success: requires evaluation"},
      {"max_episode_steps: 0", "max_episode_steps: expected 1 to"},
      {"storage: {jpeg_quality: 101}", "storage.jpeg_quality: expected 1 to 100, got 101"},
      {"sampling: {correction_share: 2}", "sampling.correction_share"},
      {"sampling: {weights: [{episodes: {task: lift}, weight: -1}]}", "sampling.weights"},
      {"controls: {success_key: y}", "controls.success_key"},
      {"sync: true\nlearner: {engine: external}", "sync: not supported with an external learner"},
      {"evaluation: {version_episodes: 1}", "evaluation.version_episodes: requires `sync: true`"},
      {"method: hg\nbeta: exponential", "beta.schedule: not supported with `method: hg`"},
  };
  for (const auto& [yaml, expected] : cases) {
    EXPECT_THAT(GetErrorMessage(ResolveYaml(yaml)), HasSubstr(expected));
  }
}

}  // namespace
}  // namespace daggerfleet
