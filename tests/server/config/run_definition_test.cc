#include "daggerfleet/server/config/run_definition.h"

#include "absl/strings/str_join.h"
#include "harness/run_definition.h"

namespace daggerfleet {
namespace {

store::RunState MakeState(int64_t label_count, int64_t version_count) {
  store::RunState state;
  state.mutable_status()->set_labels(label_count);
  state.mutable_status()->set_versions(version_count);
  return state;
}

std::string ListChanges(const SettingChanges& changes) {
  std::vector<std::string> names;
  for (const auto& [name, is_set] : {std::pair("stopping", changes.stopping),
                                     {"target", changes.target},
                                     {"weights", changes.weights},
                                     {"optimizer", changes.optimizer},
                                     {"gate", changes.gate},
                                     {"episodes", changes.episodes},
                                     {"report", changes.report},
                                     {"calibration", changes.calibration}}) {
    if (is_set) names.emplace_back(name);
  }
  if (!changes.startup_key.empty()) names.push_back("startup:" + changes.startup_key);
  return absl::StrJoin(names, " ");
}

TEST(MergeSettingsTest, ClassifiesTheChanges) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"", ""},
      {"{name: test, method: dagger, seed: 0, steps: null, gate: {doubt: null}, model: {layers: "
       "[]}}",
       ""},
      {"{model: {members: 5}, learner: {threads: 1}, keep_versions: 3}", ""},
      {"labels: 100_000", "stopping"},
      {"{labels: 100_000, model: {members: 5}}", "stopping"},
      {"labels: null", "stopping"},
      {"target_return: 0", "stopping target"},
      {"model: {members: 3}", "weights"},
      {"sampling: {episodes: {success: true}}", "weights"},
      {"learner: external", "weights"},
      {"seed: 1", "weights episodes"},
      {"learner: {learning_rate: 0.1}", "optimizer"},
      {"method: ensemble", "gate"},
      {"method: hg", "gate startup:method"},
      {"max_episode_steps: 9", "episodes"},
      {"evaluation: {episodes: 9}", "report"},
      {"calibration: {episodes: 9}", "calibration"},
      {"controls: {safe: hold}", "startup:controls"},
  };
  const store::RunDefinition definition = MakeRunDefinition("labels: 2000");
  for (const auto& [settings, expected] : cases) {
    EXPECT_EQ(ListChanges(MergeSettings(definition, MakeState(2000, 9), settings).value().changes),
              expected)
        << settings;
  }
}

TEST(MergeSettingsTest, NewBudgetKeepsATrainedModelAndACompleteFirstRound) {
  const struct {
    int64_t label_count;
    int64_t version_count;
    int expected_units;
    int64_t expected_first_labels;
  } cases[] = {{0, 0, 128, 10'000}, {599, 3, 64, 10'000}, {600, 3, 64, 600}};
  for (const auto& [label_count, version_count, expected_units, expected_first_labels] : cases) {
    store::RunDefinition definition = MakeRunDefinition("labels: 2000");
    for (const std::string_view settings : {"labels: 50000", "labels: 100000"}) {
      definition = MergeSettings(definition, MakeState(label_count, version_count), settings)
                       .value()
                       .definition;
    }
    EXPECT_EQ(definition.config().model().layers(0).units(), expected_units);
    EXPECT_EQ(definition.config().rounds().first_labels(), expected_first_labels);
    EXPECT_EQ(definition.config().rounds().labels(), 2000);
    EXPECT_FALSE(definition.user_config().has_model());
  }
}

TEST(MergeSettingsTest, NullRestoresTheDefault) {
  const store::RunDefinition definition =
      MakeRunDefinition("{method: ensemble, gate: {ask_rate: 0.5}, model: {members: 2}}");
  const SettingsUpdate update = MergeSettings(definition, MakeState(9, 1),
                                              "{method: null, gate: {ask_rate: null}, model: null}")
                                    .value();
  EXPECT_EQ(update.definition.config().SerializeAsString(),
            MakeRunDefinition("").config().SerializeAsString());
  EXPECT_FALSE(update.is_empty);
  EXPECT_TRUE(MergeSettings(update.definition, {}, "model: {members: null}").value().is_empty);
}

TEST(MergeSettingsTest, RejectsInvalidSettingsByName) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"name: other", "name: cannot change from 'test'"},
      {"name: null", "name: cannot change"},
      {"labels: 0", "labels: expected 1 to"},
      {"spaces: {}", "unknown config key 'spaces'"},
      {"gate: {ask_rate: 0.1}", "gate: requires `method: ensemble`"},
  };
  for (const auto& [settings, expected] : cases) {
    EXPECT_THAT(GetErrorMessage(MergeSettings(MakeRunDefinition(""), {}, settings)),
                HasSubstr(expected));
  }
}

}  // namespace
}  // namespace daggerfleet
