#include "daggerfleet/server/coordinator/run_lifecycle.h"

#include <utility>

#include "absl/functional/overload.h"

namespace daggerfleet {

namespace lifecycle {
namespace {

// Returns whether the dataset can be treated as final, and no training is in progress.
bool IsSettled(const State& state, const ConsolidationProgress& progress, absl::Time now) {
  const bool is_waiting_for_labels =
      progress.has_pending_labels && now - state.phase_start_time < kPendingLabelTimeout;
  return state.phase == v1::RunStatus::CONSOLIDATING && !progress.is_training &&
         !is_waiting_for_labels;
}

}  // namespace

State ApplyEvent(State state, const Event& event, absl::Time now) {
  const auto enter_phase = [&](Phase phase) {
    state.phase = phase;
    state.phase_start_time = now;
  };
  const auto fail_run = [&](std::string reason) {
    state.failed_phase = state.phase;
    state.reason = std::move(reason);
    enter_phase(v1::RunStatus::FAILED);
  };
  std::visit(
      absl::Overload{[&](const PauseChanged& change) { state.is_paused = change.is_paused; },
                     [&](const RetryRequested&) {
                       if (state.phase != v1::RunStatus::FAILED) return;
                       state.reason = state.failed_phase == v1::RunStatus::COLLECTING
                                          ? ""
                                          : "the run was retried after a failure";
                       enter_phase(state.failed_phase);
                     },
                     [&](const CollectionEnded& ended) {
                       if (state.phase != v1::RunStatus::COLLECTING) return;
                       state.reason = ended.reason;
                       enter_phase(v1::RunStatus::CONSOLIDATING);
                     },
                     [&](const ConsolidationProgress& progress) {
                       if (!IsSettled(state, progress, now)) return;
                       if (!progress.has_labels) {
                         fail_run("collection ended with no labels: " + state.reason);
                       } else if (progress.has_final_fit) {
                         enter_phase(v1::RunStatus::EVALUATING);
                       }
                     },
                     [&](const EvaluationsCompleted&) {
                       if (state.phase == v1::RunStatus::EVALUATING)
                         enter_phase(v1::RunStatus::FINISHED);
                     },
                     [&](const RetrainingRequired&) {
                       if (state.phase == v1::RunStatus::EVALUATING ||
                           state.phase == v1::RunStatus::FINISHED) {
                         enter_phase(v1::RunStatus::CONSOLIDATING);
                       }
                     },
                     [&](const ExternalVersionPublished&) {
                       if (state.phase == v1::RunStatus::FINISHED)
                         enter_phase(v1::RunStatus::EVALUATING);
                     },
                     [&](const SettingsChanged& change) {
                       state = ApplyEvent(state, RetryRequested{}, now);
                       if (change.reopens_collection && state.phase != v1::RunStatus::COLLECTING) {
                         state.reason.clear();
                         enter_phase(v1::RunStatus::COLLECTING);
                       } else if (change.requires_training) {
                         state = ApplyEvent(state, RetrainingRequired{}, now);
                       } else if (change.requires_evaluation &&
                                  state.phase == v1::RunStatus::FINISHED) {
                         enter_phase(v1::RunStatus::EVALUATING);
                       }
                     },
                     [&](const TrainingFailed& failure) {
                       if (state.phase != v1::RunStatus::FAILED) fail_run(failure.reason);
                     }},
      event);
  return state;
}

bool ShouldStartFinalFit(const State& state, const ConsolidationProgress& progress,
                         absl::Time now) {
  return IsSettled(state, progress, now) && progress.has_labels && !progress.has_final_fit;
}

}  // namespace lifecycle

}  // namespace daggerfleet
