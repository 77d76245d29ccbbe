// A run's phases, as a pure function of state, event and time.
//
//   From                  Event                              To
//   COLLECTING            CollectionEnded                    CONSOLIDATING
//   CONSOLIDATING         ConsolidationProgress, when done   EVALUATING, or FAILED with no labels
//   EVALUATING            EvaluationsCompleted               FINISHED
//   EVALUATING, FINISHED  RetrainingRequired                 CONSOLIDATING
//   FINISHED              ExternalVersionPublished           EVALUATING
//   any but FAILED        TrainingFailed                     FAILED
//   FAILED                RetryRequested                     the phase that failed
//   any                   SettingsChanged                    the earliest phase that it requires

#ifndef DAGGERFLEET_SERVER_COORDINATOR_RUN_LIFECYCLE_H_
#define DAGGERFLEET_SERVER_COORDINATOR_RUN_LIFECYCLE_H_

#include <string>
#include <variant>

#include "absl/time/time.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

namespace lifecycle {

using Phase = v1::RunStatus::Phase;

// How long the final fit waits for labels that workers may still deliver.
inline constexpr absl::Duration kPendingLabelTimeout = absl::Seconds(2);

struct State {
  Phase phase = v1::RunStatus::COLLECTING;
  Phase failed_phase = v1::RunStatus::COLLECTING;  // The phase in which a FAILED run resumes.
  bool is_paused = false;
  std::string reason;  // Why collection ended, or why the run failed.
  absl::Time phase_start_time;

  bool operator==(const State&) const = default;
};

struct PauseChanged {
  bool is_paused = false;
};
struct RetryRequested {};
struct CollectionEnded {
  std::string reason;
};
struct ConsolidationProgress {
  bool has_labels = false;
  bool has_pending_labels = false;  // Credits or training assignments are outstanding.
  bool is_training = false;
  bool has_final_fit = false;  // The newest version is a final fit to the current dataset.
};
struct EvaluationsCompleted {};
// The labels changed, and the run's learner can train on them without outside help.
struct RetrainingRequired {};
struct ExternalVersionPublished {};
struct TrainingFailed {
  std::string reason;
};
// It also retries a failed run.
struct SettingsChanged {
  bool reopens_collection = false;
  bool requires_training = false;
  bool requires_evaluation = false;
};

using Event = std::variant<PauseChanged, RetryRequested, CollectionEnded, ConsolidationProgress,
                           EvaluationsCompleted, RetrainingRequired, ExternalVersionPublished,
                           TrainingFailed, SettingsChanged>;

// Returns the state after `event`. An event that does not apply to the phase changes nothing.
State ApplyEvent(State state, const Event& event, absl::Time now);

// Returns whether the run should start its final fit at `now`.
bool ShouldStartFinalFit(const State& state, const ConsolidationProgress& progress, absl::Time now);

// Returns false once the run has finished or failed, when time alone can no longer change it.
inline bool IsActive(Phase phase) { return phase < v1::RunStatus::FINISHED; }

}  // namespace lifecycle

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_RUN_LIFECYCLE_H_
