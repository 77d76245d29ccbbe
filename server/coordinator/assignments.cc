#include "daggerfleet/server/coordinator/assignments.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/registry/calibration.h"

namespace daggerfleet {

namespace {

int64_t GetId(const store::PendingAssignment& pending) { return pending.assignment().id(); }

v1::Batch::Purpose GetPurpose(const store::PendingAssignment& pending) {
  return pending.assignment().purpose();
}

bool IsActive(const store::PendingAssignment& pending, v1::Batch::Purpose purpose) {
  return GetPurpose(pending) == purpose && !pending.is_cancelled();
}

bool CanRunAssignment(const Session& session, const v1::Assignment& assignment) {
  return session.CanLoadVersion(assignment.version()) &&
         (assignment.purpose() == v1::Batch::TRAINING ? session.has_program_expert()
                                                      : session.hello.evaluates());
}

void SendAssignment(CommitGroup& group, const v1::Assignment& assignment, Session& session,
                    absl::FunctionRef<PolicyFile(int64_t version)> get_policy_file) {
  session.assignment_id = assignment.id();
  session.assignment_version = assignment.version();
  session.last_activity_time = group.now;
  if (assignment.version() != 0) {
    session.SendPolicy(group, get_policy_file(assignment.version()), /*for_assignment=*/true);
  }
  v1::ServerMessage message;
  *message.mutable_assignment() = assignment;
  session.Send(group, std::move(message));
}

void RemoveAssignment(store::RunState& state, int64_t id) {
  google::protobuf::erase_if(
      *state.mutable_pending_assignments(),
      [id](const store::PendingAssignment& pending) { return GetId(pending) == id; });
}

void CompleteTrainingAssignment(const store::RunDefinition& run, store::RunState& state,
                                const store::PendingAssignment& pending) {
  // If assignments are shorter than an episode, the learner only sees the starts of episodes. So
  // later rounds are made longer, unless the user has set their size.
  if (!pending.has_finished_episode() && !run.user_config().rounds().has_labels()) {
    state.set_round_labels(std::max(state.round_labels(), 2 * pending.assignment().labels()));
  }
  const bool is_cancelled = pending.is_cancelled();
  RemoveAssignment(state, GetId(pending));
  if (!is_cancelled && !HasPendingAssignments(state, v1::Batch::TRAINING)) {
    state.mutable_status()->set_round(state.status().round() + 1);
  }
}

absl::StatusOr<bool> AcceptTrainingRows(const store::RunDefinition& run, store::RunState& state,
                                        store::PendingAssignment& pending,
                                        PreparedBatch& prepared) {
  v1::Batch& batch = prepared.mutable_fields();
  const int64_t duplicate_rows = pending.received_rows() - batch.offset();
  if (duplicate_rows < 0) {
    return InvalidArgument("offset: expected %d, got %d", pending.received_rows(), batch.offset());
  }
  if (duplicate_rows >= batch.rows()) return false;
  prepared.DropFirstRows(duplicate_rows);
  batch.set_offset(pending.received_rows());
  const int64_t label_count = CountLabels(batch);
  batch.set_expert_calls(std::min(batch.expert_calls(), label_count));
  pending.set_received_rows(pending.received_rows() + batch.rows());
  pending.set_received_labels(pending.received_labels() + label_count);
  if (!batch.results().empty()) pending.set_has_finished_episode(true);

  if (pending.received_labels() >= pending.assignment().labels() ||
      pending.received_rows() >= pending.assignment().steps()) {
    CompleteTrainingAssignment(run, state, pending);
  }
  return true;
}

absl::Status AcceptEvaluationResults(const v1::Config& config, store::RunState& state,
                                     const v1::Assignment& assignment, const v1::Batch& batch) {
  if (batch.results_size() != assignment.episodes()) {
    return InvalidArgument("results: expected %d episodes, got %d", assignment.episodes(),
                           batch.results_size());
  }
  for (const v1::EpisodeResult& result : batch.results()) {
    if (assignment.doubts() && result.doubts_size() != result.steps()) {
      return InvalidArgument("doubts: expected %d, got %d", result.steps(), result.doubts_size());
    }
  }
  v1::RunStatus& status = *state.mutable_status();
  store::Evaluation& evaluation = *state.mutable_evaluation();
  for (const v1::EpisodeResult& result : batch.results()) {
    if (evaluation.kind() == store::Evaluation::CALIBRATION) {
      AddCalibrationEpisode(config.calibration(), result, *evaluation.mutable_calibration_scores());
    } else {
      *evaluation.add_results() = result;
    }
    status.set_evaluation_steps(status.evaluation_steps() + result.steps());
  }
  RemoveAssignment(state, assignment.id());
  return absl::OkStatus();
}

}  // namespace

v1::Assignment& AddAssignment(store::RunState& state, v1::Batch::Purpose purpose, int64_t version) {
  state.set_last_assignment_id(state.last_assignment_id() + 1);
  v1::Assignment& assignment = *state.add_pending_assignments()->mutable_assignment();
  assignment.set_id(state.last_assignment_id());
  assignment.set_purpose(purpose);
  assignment.set_version(version);
  return assignment;
}

bool HasPendingAssignments(const store::RunState& state, v1::Batch::Purpose purpose) {
  return std::ranges::any_of(
      state.pending_assignments(),
      [purpose](const store::PendingAssignment& pending) { return IsActive(pending, purpose); });
}

int64_t CountAssignedLabels(const store::RunState& state) {
  int64_t label_count = 0;
  for (const store::PendingAssignment& pending : state.pending_assignments()) {
    if (!IsActive(pending, v1::Batch::TRAINING)) continue;
    label_count += pending.assignment().labels() - pending.received_labels();
  }
  return label_count;
}

void CancelTrainingAssignments(store::RunState& state) {
  if (!HasPendingAssignments(state, v1::Batch::TRAINING)) return;
  google::protobuf::erase_if(
      *state.mutable_pending_assignments(),
      [](const store::PendingAssignment& pending) { return pending.is_cancelled(); });
  for (store::PendingAssignment& pending : *state.mutable_pending_assignments()) {
    pending.set_is_cancelled(GetPurpose(pending) == v1::Batch::TRAINING);
  }
  state.mutable_status()->set_round(state.status().round() + 1);
}

void CancelEvaluation(store::RunState& state) {
  google::protobuf::erase_if(*state.mutable_pending_assignments(),
                             [](const store::PendingAssignment& pending) {
                               return GetPurpose(pending) == v1::Batch::EVALUATION;
                             });
  state.clear_evaluation();
  state.clear_comparison();
}

void DispatchAssignments(CommitGroup& group, const store::RunState& state, SessionTable& sessions,
                         absl::FunctionRef<PolicyFile(int64_t version)> get_policy_file) {
  absl::flat_hash_set<int64_t> unassigned_ids;
  for (const store::PendingAssignment& pending : state.pending_assignments()) {
    if (GetPurpose(pending) == v1::Batch::EVALUATION ||
        (state.status().phase() == v1::RunStatus::COLLECTING && !pending.is_cancelled())) {
      unassigned_ids.insert(GetId(pending));
    }
  }
  for (Session& session : sessions) {
    // A worker becomes idle when its assignment has been completed or cancelled.
    if (session.assignment_id != 0 && unassigned_ids.erase(session.assignment_id) == 0) {
      session.assignment_id = 0;
    }
  }

  // No session becomes idle below, so each search resumes where the previous one stopped.
  auto next_collector = sessions.begin();
  auto next_evaluator = sessions.begin();
  for (const store::PendingAssignment& pending : state.pending_assignments()) {
    const v1::Assignment& assignment = pending.assignment();
    if (!unassigned_ids.contains(assignment.id())) continue;
    const auto is_available = [&](const Session& candidate) {
      return candidate.assignment_id == 0 && CanRunAssignment(candidate, assignment);
    };
    const auto runs_task = [&](const Session& candidate) {
      return candidate.GetOnlyTask() == pending.task() && CanRunAssignment(candidate, assignment);
    };
    auto session = sessions.end();
    if (pending.has_task() && std::ranges::any_of(sessions, runs_task)) {
      session = std::ranges::find_if(sessions, [&](const Session& candidate) {
        return is_available(candidate) && runs_task(candidate);
      });
    } else {
      auto& next = assignment.purpose() == v1::Batch::TRAINING ? next_collector : next_evaluator;
      session = next = std::find_if(next, sessions.end(), is_available);
    }
    if (session != sessions.end()) SendAssignment(group, assignment, *session, get_policy_file);
  }
}

absl::StatusOr<bool> AcceptAssignmentBatch(const store::RunDefinition& run, store::RunState& state,
                                           PreparedBatch& batch) {
  const int64_t id = batch.fields().assignment();
  const v1::Batch::Purpose purpose = batch.fields().purpose();
  const auto pending = std::ranges::find(*state.mutable_pending_assignments(), id, GetId);
  if (pending == state.mutable_pending_assignments()->end()) {
    // The assignment was completed by another worker, or was cancelled.
    if (id >= 1 && id <= state.last_assignment_id()) return false;
    return InvalidArgument(
        "assignment: expected an id that the run has issued (it has issued %d), got %d",
        state.last_assignment_id(), id);
  }
  if (purpose != GetPurpose(*pending)) {
    return InvalidArgument("purpose: expected %s for assignment %d, got %s",
                           v1::Batch::Purpose_Name(GetPurpose(*pending)), id,
                           v1::Batch::Purpose_Name(purpose));
  }
  if (purpose == v1::Batch::TRAINING) return AcceptTrainingRows(run, state, *pending, batch);
  ABSL_RETURN_IF_ERROR(
      AcceptEvaluationResults(run.config(), state, pending->assignment(), batch.fields()));
  return false;
}

}  // namespace daggerfleet
