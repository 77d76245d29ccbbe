// The data that the parts of one run share.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_RUN_CONTEXT_H_
#define DAGGERFLEET_SERVER_COORDINATOR_RUN_CONTEXT_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "daggerfleet/server/coordinator/commit_group.h"
#include "daggerfleet/server/coordinator/run_lifecycle.h"
#include "daggerfleet/server/registry/registry.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Not thread-safe.
class RunContext {
 public:
  RunContext(store::RunDefinition definition, store::RunState state, absl::Time now);
  RunContext(const RunContext&) = delete;

  const store::RunDefinition& definition() const { return definition_; }
  const std::string& id() const { return definition_.id(); }
  const v1::Config& config() const { return definition_.config(); }
  const store::RunState& state() const { return state_; }
  store::RunState& mutable_state() { return state_; }
  const v1::RunStatus& status() const { return state_.status(); }
  v1::RunStatus& mutable_status() { return *state_.mutable_status(); }
  v1::RunStatus::Phase phase() const { return status().phase(); }

  // Replaces and stores the definition, whose id, name and spaces must be unchanged.
  void SetDefinition(CommitGroup& group, store::RunDefinition definition);
  // Gives the element names in `spaces`, which must match the run's, to the fields that have none.
  void AdoptElementNames(CommitGroup& group, const v1::Spaces& spaces);

  // The time that counts towards the run's `seconds` budget.
  double elapsed_seconds() const { return elapsed_seconds_; }
  void AddElapsedSeconds(double seconds) { elapsed_seconds_ += seconds; }

  // Returns a view of the run's versions that is valid for the lifetime of `group`.
  Registry GetRegistry(CommitGroup& group) { return {definition_, state_, group.transaction}; }
  // Returns a number that no other stream or connection of this run has.
  int64_t AllocateSerial();

  lifecycle::State GetLifecycleState() const;
  // Applies lifecycle::ApplyEvent() to the run's state, and logs it if the run finishes or fails.
  // A failure also cancels the evaluation in progress. Nothing else changes the run's phase.
  void ApplyEvent(const lifecycle::Event& event, absl::Time now);

  // Adds the state to the group's transaction if it differs from the stored state.
  void WriteStateIfChanged(CommitGroup& group);

 private:
  store::RunDefinition definition_;
  store::RunState state_;
  std::string stored_state_;  // The serialized state that the store has.
  // Copied to `state_` only when something else has changed, or every tick would be a write.
  double elapsed_seconds_;
  absl::Time phase_start_time_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_RUN_CONTEXT_H_
