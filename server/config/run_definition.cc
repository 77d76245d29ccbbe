#include "daggerfleet/server/config/run_definition.h"

#include <algorithm>
#include <initializer_list>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/config/config_queries.h"
#include "daggerfleet/server/config/defaults.h"
#include "daggerfleet/server/config/presets.h"
#include "google/protobuf/util/message_differencer.h"

namespace daggerfleet {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::util::MessageDifferencer;

// Makes a section whose keys were all removed equal to one that was never set.
void RemoveEmptySections(google::protobuf::Message& message) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->is_repeated() || field->message_type() == nullptr) continue;
    google::protobuf::Message& section = *reflection.MutableMessage(&message, field);
    RemoveEmptySections(section);
    if (section.ByteSizeLong() == 0) reflection.ClearField(&message, field);
  }
}

v1::Config GetConfigWithInitialModel(const store::RunDefinition& definition) {
  v1::Config config = definition.user_config();
  if (definition.has_initial_model()) {
    ApplyInitialModel(definition.initial_model(), *config.mutable_model());
  }
  return config;
}

// Returns whether `after` asks for the model of `before`, apart from the effect of its budget.
bool RequestsSameModel(const store::RunDefinition& before, const store::RunDefinition& after) {
  if (MessageDifferencer::Equals(before.user_config().model(), after.user_config().model())) {
    return true;
  }
  store::RunDefinition probe = before;
  *probe.mutable_user_config()->mutable_model() = after.user_config().model();
  const absl::StatusOr<store::RunDefinition> resolved = ResolveDefinition(std::move(probe));
  return resolved.ok() &&
         MessageDifferencer::Equals(before.config().model(), resolved->config().model());
}

bool HasSameValue(const v1::Config& left, const v1::Config& right, std::string_view key) {
  const FieldDescriptor* const field = v1::Config::descriptor()->FindFieldByName(key);
  const auto& reflection = *v1::Config::GetReflection();
  // CompareWithFields() alone treats an unset number as 0.
  return reflection.HasField(left, field) == reflection.HasField(right, field) &&
         MessageDifferencer().CompareWithFields(left, right, {field}, {field});
}

SettingChanges ClassifyChanges(store::RunDefinition before, store::RunDefinition after) {
  // The thread count does not affect the result of training.
  for (store::RunDefinition* definition : {&before, &after}) {
    definition->mutable_user_config()->mutable_learner()->clear_threads();
    definition->mutable_config()->mutable_learner()->clear_threads();
  }
  const auto has_changed = [&](std::string_view key) {
    return !HasSameValue(before.user_config(), after.user_config(), key) &&
           !HasSameValue(before.config(), after.config(), key);
  };
  const auto has_any_changed = [&](std::initializer_list<std::string_view> keys) {
    return std::ranges::any_of(keys, has_changed);
  };
  const bool was_external = IsExternal(before.config());
  const bool is_external = IsExternal(after.config());
  SettingChanges changes{
      .stopping = has_any_changed(
          {"labels", "steps", "seconds", "target_return", "target_success", "quiet_episodes"}),
      .target = has_any_changed({"target_return", "target_success"}),
      .weights = was_external != is_external ||
                 (!is_external && (!HasSameValue(before.config(), after.config(), "model") ||
                                   has_any_changed({"sampling", "seed"}))),
      .optimizer = !is_external && has_any_changed({"learner", "augment"}),
      .gate = has_any_changed({"method", "gate"}),
      .episodes = has_any_changed({"task", "max_episode_steps", "seed"}),
      .report = has_changed("evaluation"),
      .calibration = has_changed("calibration")};
  for (const std::string_view key : {"task", "controls", "sync"}) {
    if (has_changed(key)) changes.startup_key = key;
  }
  if ((before.config().method() == v1::Config::HG) != (after.config().method() == v1::Config::HG)) {
    changes.startup_key = "method";
  }
  return changes;
}

}  // namespace

absl::StatusOr<store::RunDefinition> ResolveDefinition(store::RunDefinition definition) {
  ABSL_ASSIGN_OR_RETURN(*definition.mutable_config(),
                        ResolveConfig(GetConfigWithInitialModel(definition), definition.spaces()));
  return definition;
}

absl::StatusOr<SettingsUpdate> MergeSettings(const store::RunDefinition& definition,
                                             const store::RunState& state,
                                             std::string_view settings) {
  store::RunDefinition before = definition;
  RemoveEmptySections(*before.mutable_user_config());
  store::RunDefinition after = before;
  v1::Config& user_config = *after.mutable_user_config();
  ABSL_RETURN_IF_ERROR(MergeYaml(settings, user_config, /*include_line_numbers=*/false));
  RemoveEmptySections(user_config);
  if (user_config.name() != before.user_config().name()) {
    return InvalidArgument("name: cannot change from '%s'; fork the run under the new name",
                           before.user_config().name());
  }

  v1::Config config = GetConfigWithInitialModel(after);
  const v1::RunStatus& status = state.status();
  const bool keeps_model =
      status.versions() > 0 && !IsExternal(before.config()) && RequestsSameModel(before, after);
  if (keeps_model) *config.mutable_model() = before.config().model();
  const int64_t first_labels = before.config().rounds().first_labels();
  if (!config.rounds().has_first_labels() &&
      (status.round() > 0 || status.labels() >= first_labels)) {
    config.mutable_rounds()->set_first_labels(first_labels);
  }
  ABSL_ASSIGN_OR_RETURN(*after.mutable_config(), ResolveConfig(std::move(config), after.spaces()));
  // The model of an earlier release lacks newer keys, whose defaults would not fit its weights.
  if (keeps_model) *after.mutable_config()->mutable_model() = before.config().model();
  return SettingsUpdate{
      .definition = after,
      .changes = ClassifyChanges(before, after),
      .is_empty = MessageDifferencer::Equals(before.user_config(), after.user_config())};
}

}  // namespace daggerfleet
