#include "daggerfleet/worker/rollout/rollout.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/client/cpp/outbox_replay.h"
#include "daggerfleet/client/cpp/teleop_client.h"
#include "daggerfleet/client/cpp/worker_stream.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/worker/rollout/collection_rollout.h"
#include "daggerfleet/worker/rollout/teleop_rollout.h"

namespace daggerfleet {
namespace {

bool IsHumanGated(const v1::Run& run) { return run.config().method() == v1::Config::HG; }

absl::Status ValidateActors(const v1::Run& run, std::span<const Actor> actors, bool operated) {
  if (actors.empty()) return InvalidArgument("actors: expected at least one actor, got none");
  for (size_t i = 0; i < actors.size(); ++i) {
    if (!actors[i].environment) return InvalidArgument("actors[%d].environment is null", i);
    if (!actors[i].expert && !operated) return InvalidArgument("actors[%d].expert is null", i);
    ABSL_RETURN_IF_ERROR(CheckSameSpaces(run.spaces(), actors[i].environment->spaces(),
                                         absl::StrFormat("run '%s'", run.config().name())));
  }
  return absl::OkStatus();
}

absl::Status ValidateOptions(const v1::Run& run, size_t actor_count,
                             const RolloutOptions& options) {
  int64_t row_size = 0;
  for (const ColumnSpec& column : MakeSchema(run.spaces())) row_size += GetRowSize(column.field);
  if (options.outbox_bytes < row_size) {
    return InvalidArgument("outbox_bytes: expected at least %d, the size of one row, got %d",
                           row_size, options.outbox_bytes);
  }
  if (!options.operated) return absl::OkStatus();
  if (!IsHumanGated(run)) {
    return InvalidArgument("an operator requires `method: hg`, but run '%s' has another method",
                           run.config().name());
  }
  if (run.config().sync()) {
    return InvalidArgument("an operator requires `sync: false`, but run '%s' has `sync: true`",
                           run.config().name());
  }
  if (actor_count > 1) {
    return InvalidArgument("an operator controls one environment, got %d", actor_count);
  }
  return absl::OkStatus();
}

bool ShouldEvaluate(const v1::Run& run, const RolloutOptions& options) {
  return options.evaluates.value_or(!IsHumanGated(run)) && !options.operated;
}

// Returns "" for an in-memory outbox.
std::string GetOutboxDirectory(const v1::Run& run, const RolloutOptions& options) {
  if (options.outbox) return *options.outbox;
  return IsHumanGated(run) || !ShouldEvaluate(run, options) ? GetDefaultOutboxDirectory() : "";
}

absl::StatusOr<std::unique_ptr<Outbox>> CreateOutbox(const std::string& directory,
                                                     const v1::Hello& hello, int64_t max_bytes) {
  if (directory.empty()) return std::make_unique<Outbox>(nullptr, max_bytes);
  absl::StatusOr<std::unique_ptr<Journal>> journal = Journal::Create(directory, hello);
  ABSL_RETURN_IF_ERROR(
      PrefixError("cannot create the outbox; set DAGGERFLEET_OUTBOX to a writable directory",
                  journal.status()));
  return std::make_unique<Outbox>(*std::move(journal), max_bytes);
}

absl::StatusOr<Contribution> RunLoop(const Client& client, const v1::Run& run,
                                     const v1::Hello& hello, std::span<Actor> actors,
                                     const RolloutOptions& options, WorkerStream& stream) {
  if (options.operated) {
    TeleopClient teleop(client, hello, /*accepts_operator=*/true);
    return RunTeleopRollout(run, *actors[0].environment, stream, teleop, options.stop);
  }
  CollectionOptions collection_options{.collect_while_disconnected = hello.collects_offline(),
                                       .stop = options.stop};
  if (const auto& safe = run.config().controls().safe(); !hello.evaluates() && !safe.empty()) {
    collection_options.safe_action = MakeValue(run.spaces().action(), safe);
  }
  return RunCollectionRollout(client, hello, actors, stream, collection_options);
}

// Connects, runs the loop, drains the outbox, and disconnects.
absl::StatusOr<Contribution> RunWorker(const Client& client, const v1::Run& run,
                                       const v1::Hello& hello, std::span<Actor> actors,
                                       const RolloutOptions& options,
                                       std::unique_ptr<Outbox> outbox) {
  WorkerStream stream(client, hello, std::move(outbox));
  absl::StatusOr<Contribution> contribution = RunLoop(client, run, hello, actors, options, stream);
  absl::Status status = contribution.status();
  ServerState final_state;
  status.Update(stream.UpdateState(final_state));
  stream.ReturnCredits();
  status.Update(stream.Drain(options.stop));
  ABSL_RETURN_IF_ERROR(status);
  if (final_state.phase == v1::RunStatus::FAILED) {
    return absl::FailedPreconditionError(
        absl::StrFormat("run '%s' failed: %s", run.config().name(), final_state.phase_reason));
  }
  return contribution;
}

}  // namespace

absl::StatusOr<Contribution> Rollout(const Client& client, const v1::Run& run,
                                     std::span<Actor> actors, const RolloutOptions& options) {
  ABSL_RETURN_IF_ERROR(ValidateActors(run, actors, options.operated));
  ABSL_RETURN_IF_ERROR(ValidateOptions(run, actors.size(), options));
  v1::Hello hello = MakeHello(run, actors[0].environment->spaces());
  hello.set_follow(options.follow);
  hello.set_evaluates(ShouldEvaluate(run, options));
  // A human-gated worker that declines evaluation is assumed to be a real robot with a supervisor.
  hello.set_collects_offline(IsHumanGated(run) && options.evaluates == false && !options.operated &&
                             !run.config().sync());
  LOG_IF(WARNING, !options.evaluates.has_value() && !options.operated && IsHumanGated(run) &&
                      (run.config().has_target_return() || run.config().has_target_success() ||
                       run.config().calibration().episodes() > 0))
      << "`target_return`, `target_success` and `calibration` need evaluation episodes, which "
         "bypass the supervisor; set RolloutOptions::evaluates to true in a simulator";

  const std::string outbox_directory = GetOutboxDirectory(run, options);
  const std::vector<std::unique_ptr<WorkerStream>> replay_streams =
      ReplayOrphanedOutboxes(client, run, outbox_directory);
  ABSL_ASSIGN_OR_RETURN(auto outbox, CreateOutbox(outbox_directory, hello, options.outbox_bytes));
  absl::StatusOr<Contribution> contribution =
      RunWorker(client, run, hello, actors, options, std::move(outbox));
  // A failure to replay another worker's steps is logged, and does not fail this rollout.
  for (const std::unique_ptr<WorkerStream>& stream : replay_streams) {
    const absl::Status status = stream->Drain(options.stop);
    LOG_IF(ERROR, !status.ok()) << status.message();
  }
  return contribution;
}

}  // namespace daggerfleet
