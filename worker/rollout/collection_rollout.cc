#include "daggerfleet/worker/rollout/collection_rollout.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "daggerfleet/client/cpp/teleop_client.h"
#include "daggerfleet/worker/rollout/collector.h"

namespace daggerfleet {
namespace {

using Clock = std::chrono::steady_clock;

// The server tunes a gate from the rows that it receives. Gated steps spend few credits, so the
// flushes before credit requests are too rare for that, and this many rows also cause a flush.
constexpr int64_t kGatedFlushRows = 128;
constexpr std::chrono::milliseconds kTelemetryInterval{50};

// Sends views of a collector to the dashboard, and holds a connection for that only while someone
// is watching.
class TelemetryPublisher {
 public:
  TelemetryPublisher(const Client& client, const v1::Hello& hello)
      : client_(client), hello_(hello) {}

  void PublishIfWatched(const ServerState& state, const Collector& collector) {
    if (state.telemetry_request_count != handled_request_count_) {
      handled_request_count_ = state.telemetry_request_count;
      if (!teleop_) teleop_.emplace(client_, hello_, /*accepts_operator=*/false);
    }
    if (!teleop_ || Clock::now() < last_publish_time_ + kTelemetryInterval) return;
    if (!teleop_->IsWatched()) {
      teleop_.reset();
    } else if (std::optional<v1::View> view = collector.MakeView()) {
      teleop_->SendTelemetry(*std::move(view));
      last_publish_time_ = Clock::now();
    }
  }

 private:
  const Client& client_;
  const v1::Hello& hello_;
  std::optional<TeleopClient> teleop_;
  int64_t handled_request_count_ = 0;
  Clock::time_point last_publish_time_;
};

class CollectionLoop {
 public:
  CollectionLoop(const Client& client, const v1::Hello& hello, std::span<Actor> actors,
                 WorkerStream& stream, const CollectionOptions& options)
      : spaces_(hello.spaces()),
        actors_(actors),
        stream_(stream),
        options_(options),
        is_evaluator_(hello.evaluates()),
        telemetry_(client, hello) {}

  absl::StatusOr<Contribution> Run() {
    while (!state_.first_seed || !state_.has_notice) {
      if (options_.stop.stop_requested()) return contribution_;
      stream_.WaitForUpdate(state_);
      ABSL_RETURN_IF_ERROR(stream_.UpdateState(state_));
    }
    Collector collector(actors_, spaces_, *state_.first_seed);
    absl::Status status;
    while (status.ok() && !options_.stop.stop_requested() &&
           state_.phase < v1::RunStatus::FINISHED) {
      status = RunIteration(collector);
      status.Update(stream_.UpdateState(state_));
    }
    status.Update(StopEnvironments(collector));
    FlushRows(collector);
    ABSL_RETURN_IF_ERROR(status);
    return contribution_;
  }

 private:
  // Runs an assignment, takes one step in the environments, or waits for the server.
  absl::Status RunIteration(Collector& collector) {
    const bool is_collecting = state_.phase == v1::RunStatus::COLLECTING;
    const int64_t actor_count = std::ssize(actors_);
    telemetry_.PublishIfWatched(state_, collector);
    if (!is_collecting) {
      FlushRows(collector);
      stream_.ReturnCredits();
    } else if (stream_.NeedsCredits(actor_count)) {
      FlushRows(collector);
      stream_.RequestCredits(actor_count);
    }

    if (state_.assignment) {
      // During collection, an assignment waits for an idle environment, so that it does not
      // interrupt an episode.
      Environment* const environment =
          is_collecting ? collector.FindIdleEnvironment() : actors_[0].environment.get();
      if (environment != nullptr) {
        FlushRows(collector);
        // Copied, because `state_` is updated while the assignment runs.
        const v1::Assignment assignment = *state_.assignment;
        return RunAssignment(assignment, *environment);
      }
    }

    const int64_t step_allowance = is_collecting ? GetStepAllowance(collector) : 0;
    if (stream_.IsOutboxFull() || step_allowance == 0) {
      ABSL_RETURN_IF_ERROR(StopEnvironments(collector));
      FlushRows(collector);
      stream_.SendHeartbeat();
      stream_.WaitForUpdate(state_);
      return absl::OkStatus();
    }
    return StepWithCredits(collector, step_allowance);
  }

  // Returns how many environments may step.
  int64_t GetStepAllowance(const Collector& collector) {
    // A simulator may spend its remaining credits during a pause, but a robot must stop.
    if (state_.paused && !is_evaluator_) return 0;
    const int64_t actor_count = std::ssize(actors_);
    const int64_t allowance = stream_.GetStepAllowance(actor_count);
    if (!options_.collect_while_disconnected || !stream_.IsDisconnected()) {
      disconnect_time_.reset();
      return allowance;
    }
    if (!disconnect_time_) disconnect_time_ = Clock::now();
    if (allowance > 0) return allowance;
    if (!state_.label_limit) return actor_count;
    // After this time, the server gives the worker's share of the budget to others.
    if (Clock::now() - *disconnect_time_ > std::chrono::duration<double>(state_.offline_seconds))
      return 0;
    return std::clamp<int64_t>(*state_.label_limit - collector.label_count(), 0, actor_count);
  }

  absl::Status StopEnvironments(Collector& collector) const {
    if (!options_.safe_action) return absl::OkStatus();
    return collector.StopEnvironments(*options_.safe_action);
  }

  absl::Status StepWithCredits(Collector& collector, int64_t environment_count) {
    collector.set_episode_limits(GetEpisodeLimits(state_));
    const int64_t labels_before = collector.label_count();
    const absl::Status status =
        collector.StepEnvironments(environment_count, state_.gate, state_.policy);
    stream_.SpendCredits(collector.label_count() - labels_before);
    const bool gate_needs_rows =
        state_.gate.ask_chance() < 1 && collector.buffered_row_count() >= kGatedFlushRows;
    if (PollFlushTimer() || gate_needs_rows || collector.is_batch_full()) FlushRows(collector);
    return status;
  }

  absl::Status RunAssignment(const v1::Assignment& assignment, Environment& idle_environment) {
    const std::optional<Policy> policy = state_.assigned_policy;
    stream_.BeginAssignment(assignment.id());
    absl::Status status;
    if (assignment.purpose() == v1::Batch::TRAINING) {
      status = RunTrainingAssignment(assignment, policy);
    } else if (policy) {
      status = RunEvaluationAssignment(assignment, *policy, idle_environment);
    }
    stream_.EndAssignment();
    return absl::IsCancelled(status) ? absl::OkStatus() : status;
  }

  // Uses only the first actor, so that the rows do not depend on the number of environments.
  absl::Status RunTrainingAssignment(const v1::Assignment& assignment,
                                     const std::optional<Policy>& policy) {
    Collector collector(actors_.first(1), spaces_, assignment.first_seed());
    collector.set_episode_limits(GetEpisodeLimits(state_));
    const int64_t connection_epoch = state_.connection_epoch;
    absl::Status status;
    while (status.ok() && collector.label_count() < assignment.labels() &&
           collector.step_count() < assignment.steps() &&
           state_.phase == v1::RunStatus::COLLECTING) {
      if (stream_.IsOutboxFull()) {
        stream_.WaitForUpdate(state_);
      } else {
        status = collector.StepEnvironments(1, assignment.gate(), policy);
      }
      telemetry_.PublishIfWatched(state_, collector);
      if (PollFlushTimer() || collector.is_batch_full()) FlushRows(collector, assignment.id());
      status.Update(CheckAssignmentActive(connection_epoch));
    }
    FlushRows(collector, assignment.id());
    return status;
  }

  absl::Status RunEvaluationAssignment(const v1::Assignment& assignment, const Policy& policy,
                                       Environment& environment) {
    const int64_t connection_epoch = state_.connection_epoch;
    v1::Batch batch;
    batch.set_purpose(v1::Batch::EVALUATION);
    batch.set_assignment(assignment.id());
    for (int i = 0; i < assignment.episodes(); ++i) {
      std::vector<float> doubts;
      std::optional<Value> previous_action;
      const auto select_action = [&](const Observation& observation) -> absl::StatusOr<Value> {
        ABSL_RETURN_IF_ERROR(CheckAssignmentActive(connection_epoch));
        if (PollFlushTimer()) stream_.SendHeartbeat();
        ABSL_ASSIGN_OR_RETURN(
            Decision decision,
            policy.Act(observation, previous_action ? &*previous_action : nullptr));
        if (assignment.doubts()) doubts.push_back(decision.doubt);
        return previous_action.emplace(std::move(decision.action));
      };
      v1::EpisodeResult& result = *batch.add_results();
      ABSL_ASSIGN_OR_RETURN(result, RunEpisode(environment, assignment.first_seed() + i,
                                               assignment.steps(), select_action));
      result.mutable_doubts()->Assign(doubts.begin(), doubts.end());
    }
    stream_.SendBatch(std::move(batch));
    return absl::OkStatus();
  }

  // Updates `state_`.
  // Cancelled: the connection on which the assignment arrived was lost, or a stop was requested.
  absl::Status CheckAssignmentActive(int64_t connection_epoch) {
    ABSL_RETURN_IF_ERROR(stream_.UpdateState(state_));
    const bool is_active =
        state_.connection_epoch == connection_epoch && !options_.stop.stop_requested();
    return is_active ? absl::OkStatus() : absl::CancelledError();
  }

  // Returns true at most once per kFlushInterval.
  bool PollFlushTimer() {
    const Clock::time_point now = Clock::now();
    if (now < next_flush_time_) return false;
    next_flush_time_ = now + absl::ToChronoMilliseconds(kFlushInterval);
    return true;
  }

  // An `assignment_id` of 0 means that the rows belong to no assignment.
  void FlushRows(Collector& collector, int64_t assignment_id = 0) {
    if (collector.buffered_row_count() == 0) return;
    v1::Batch batch = collector.TakeBatch();
    batch.set_assignment(assignment_id);
    if (assignment_id != 0) batch.set_offset(collector.step_count() - batch.rows());
    contribution_.steps += batch.rows();
    contribution_.labels += batch.expert_calls();
    stream_.SendBatch(std::move(batch));
  }

  const v1::Spaces& spaces_;
  const std::span<Actor> actors_;
  WorkerStream& stream_;
  const CollectionOptions& options_;
  const bool is_evaluator_;

  TelemetryPublisher telemetry_;
  ServerState state_;
  Contribution contribution_;
  Clock::time_point next_flush_time_;
  std::optional<Clock::time_point> disconnect_time_;
};

}  // namespace

absl::StatusOr<Contribution> RunCollectionRollout(const Client& client, const v1::Hello& hello,
                                                  std::span<Actor> actors, WorkerStream& stream,
                                                  const CollectionOptions& options) {
  return CollectionLoop(client, hello, actors, stream, options).Run();
}

}  // namespace daggerfleet
