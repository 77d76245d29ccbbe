#include "daggerfleet/server/coordinator/run_context.h"

#include <algorithm>
#include <utility>

#include "daggerfleet/core/util/log.h"
#include "daggerfleet/server/coordinator/assignments.h"
#include "daggerfleet/server/store/keys.h"

namespace daggerfleet {

RunContext::RunContext(store::RunDefinition definition, store::RunState state, absl::Time now)
    : definition_(std::move(definition)),
      state_(std::move(state)),
      stored_state_(state_.SerializeAsString()),
      elapsed_seconds_(status().seconds()),
      phase_start_time_(now) {}

void RunContext::SetDefinition(CommitGroup& group, store::RunDefinition definition) {
  definition.set_revision(definition_.revision() + 1);
  definition_ = std::move(definition);
  group.transaction.PutRecord(keys::MakeDefinitionKey(id()), definition_);
}

void RunContext::AdoptElementNames(CommitGroup& group, const v1::Spaces& spaces) {
  store::RunDefinition definition = definition_;
  bool has_new_names = false;
  const auto adopt_names = [&](const v1::Field& source, v1::Field& field) {
    if (!field.names().empty() || source.names().empty()) return;
    *field.mutable_names() = source.names();
    has_new_names = true;
  };
  adopt_names(spaces.action(), *definition.mutable_spaces()->mutable_action());
  for (v1::Field& field : *definition.mutable_spaces()->mutable_observation()) {
    const auto source = std::ranges::find(spaces.observation(), field.key(), &v1::Field::key);
    if (source != spaces.observation().end()) adopt_names(*source, field);
  }
  if (has_new_names) SetDefinition(group, std::move(definition));
}

int64_t RunContext::AllocateSerial() {
  state_.set_last_serial(state_.last_serial() + 1);
  return state_.last_serial();
}

lifecycle::State RunContext::GetLifecycleState() const {
  return {.phase = phase(),
          .failed_phase = state_.failed_phase(),
          .is_paused = status().paused(),
          .reason = status().reason(),
          .phase_start_time = phase_start_time_};
}

void RunContext::ApplyEvent(const lifecycle::Event& event, absl::Time now) {
  const v1::RunStatus::Phase previous_phase = phase();
  lifecycle::State next = lifecycle::ApplyEvent(GetLifecycleState(), event, now);
  mutable_status().set_phase(next.phase);
  mutable_status().set_paused(next.is_paused);
  mutable_status().set_reason(std::move(next.reason));
  state_.set_failed_phase(next.failed_phase);
  phase_start_time_ = next.phase_start_time;

  if (phase() == previous_phase) return;
  if (phase() == v1::RunStatus::FAILED) {
    LogEvent(kError, "run_failed", {{"run", config().name()}, {"reason", status().reason()}});
    CancelEvaluation(state_);
  } else if (phase() == v1::RunStatus::FINISHED) {
    LogEvent(kInfo, "run_finished", {{"run", config().name()}, {"reason", status().reason()}});
  }
}

void RunContext::WriteStateIfChanged(CommitGroup& group) {
  if (state_.SerializeAsString() == stored_state_) return;
  mutable_status().set_seconds(elapsed_seconds_);
  stored_state_ = state_.SerializeAsString();
  group.transaction.Put(keys::MakeStateKey(id()), stored_state_);
}

}  // namespace daggerfleet
