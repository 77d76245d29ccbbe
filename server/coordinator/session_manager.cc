#include "daggerfleet/server/coordinator/session_manager.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/server/coordinator/collection_rules.h"
#include "daggerfleet/server/coordinator/episode_reports.h"
#include "daggerfleet/server/coordinator/episode_seeds.h"
#include "daggerfleet/server/coordinator/gating.h"

namespace daggerfleet {

namespace {

constexpr size_t kMaxLoadErrorBytes = 1024;

// Returns at most `max_bytes` of `text`, without splitting a UTF-8 character.
std::string_view TruncateUtf8(std::string_view text, size_t max_bytes) {
  size_t size = std::min(text.size(), max_bytes);
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  return text.substr(0, size);
}

}  // namespace

absl::Status SessionManager::OpenSession(CommitGroup& group,
                                         std::shared_ptr<WorkerConnection> connection,
                                         v1::Hello hello) {
  ABSL_RETURN_IF_ERROR(ingest_.ValidateHello(hello));
  if (hello.follow().empty()) hello.set_follow("latest");
  ABSL_RETURN_IF_ERROR(
      PrefixError("follow", run_.GetRegistry(group).ResolveAlias(hello.follow()).status()));
  const int64_t lost_batches = ingest_.ResumeStream(group, hello);
  if (const Session* previous = sessions_.FindByStreamId(hello.stream_id())) {
    previous->Close(group,
                    absl::UnavailableError(
                        "this connection was replaced by a new one with the same stream_id"));
    RemoveSession(*previous, group.now);
  }

  if (hello.evaluates()) run_.mutable_state().set_had_evaluator(true);
  hello.clear_spaces();
  Session& session = sessions_.Add(std::move(connection), std::move(hello), group.now);
  credits_.reservations().HandleConnect(session);
  v1::ServerMessage message;
  message.mutable_welcome()->set_first_seed(
      ComputeTrainingSeed(run_.config().seed(), run_.AllocateSerial()));
  message.mutable_welcome()->set_lost_batches(lost_batches);
  message.mutable_welcome()->set_time(absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()));
  session.Send(group, std::move(message));
  return absl::OkStatus();
}

absl::Status SessionManager::HandleMessage(CommitGroup& group, const WorkerConnection& connection,
                                           PreparedMessage& message) {
  Session* const session = sessions_.FindByConnection(connection);
  if (session == nullptr) return absl::OkStatus();
  session->last_activity_time = group.now;
  LabelReservations::ConfirmShare(*session);
  switch (message.message.kind_case()) {
    case v1::WorkerMessage::kHello:
      return InvalidArgument("hello: expected one per stream, got a second");
    case v1::WorkerMessage::kDelivery:
      if (message.batch.validation_status().ok()) {
        RecordEpisodeReports(message.batch.fields(), *session, run_.mutable_state());
      }
      return ingest_.DeliverBatch(group, *session, message.message.delivery().number(),
                                  message.batch);
    case v1::WorkerMessage::kRequest:
      return credits_.HandleRequest(*session, message.message.request(), group.now);
    case v1::WorkerMessage::kPolicyLoadError:
      RecordLoadError(*session, message.message.policy_load_error(), group.now);
      return absl::OkStatus();
    default:  // A heartbeat only renews the lease.
      return absl::OkStatus();
  }
}

void SessionManager::HandleDisconnect(const WorkerConnection& connection, absl::Time now) {
  if (const Session* session = sessions_.FindByConnection(connection)) RemoveSession(*session, now);
}

void SessionManager::EvictExpiredSessions(CommitGroup& group) {
  credits_.reservations().ReleaseExpired(group.now);
  const double lease_seconds = run_.config().rounds().lease_seconds();
  const absl::Time cutoff = group.now - absl::Seconds(lease_seconds);
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    const Session& session = *next++;
    const bool holds_lease = session.credits > 0 || session.assignment_id != 0;
    if (!holds_lease || session.last_activity_time >= cutoff) continue;
    session.Close(group, absl::UnavailableError(absl::StrFormat(
                             "the worker sent no message for more than rounds.lease_seconds (%g)",
                             lease_seconds)));
    RemoveSession(session, group.now);
  }
}

void SessionManager::RevokeExcessCredits(CommitGroup& group) {
  const int64_t budget = ComputeRemainingBudget(run_.config(), run_.status());
  if (budget <= 0 || budget >= credits_.CountOutstandingCredits(group.now)) return;
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    const Session& session = *next++;
    if (session.credits == 0) continue;
    session.Close(group, absl::UnavailableError("the run's budget was lowered"));
    RemoveSession(session, group.now);
  }
}

void SessionManager::InvalidateGates() {
  for (Session& session : sessions_) session.sent_gate_epoch.reset();
}

void SessionManager::CloseSessions(const absl::Status& reason) {
  while (!sessions_.empty()) {
    const Session& session = *sessions_.begin();
    session.connection->Close(reason);
    sessions_.Remove(session);
  }
}

void SessionManager::SendWorkerUpdates(CommitGroup& group) {
  const Registry registry = run_.GetRegistry(group);
  const int64_t gate_epoch = scheduler_.GetGateEpoch();
  v1::ServerMessage::Notice notice = MakeNotice();
  const int64_t equal_share = notice.remaining_labels();
  int64_t unpromised_labels = ComputeRemainingBudget(run_.config(), run_.status()) -
                              credits_.CountPromisedLabels(group.now);
  for (Session& session : sessions_) {
    unpromised_labels += session.CountPromisedLabels();
    if (notice.has_remaining_labels()) {
      const int64_t reservable_labels =
          session.is_collecting ? RoundOfflineLabels(unpromised_labels) : 0;
      notice.set_remaining_labels(session.hello.collects_offline()
                                      ? std::min(equal_share, reservable_labels)
                                      : equal_share);
    }
    const bool has_stale_gate = std::exchange(session.sent_gate_epoch, gate_epoch) != gate_epoch;
    notice.set_policy_withdrawn(false);
    if (scheduler_.ReceivesAliasUpdates(session)) {
      const std::string& alias = session.hello.follow();
      const int64_t version = registry.GetActingVersion(alias);
      notice.set_policy_withdrawn(version == 0 && registry.ResolveAlias(alias).value_or(0) != 0);
      const bool has_changed = std::exchange(session.sent_version, version) != version;
      if (has_changed && version != 0) {
        session.SendPolicy(group, policy_files_.GetPolicyFile(group, version),
                           /*for_assignment=*/false);
      } else if (has_changed || has_stale_gate) {
        v1::ServerMessage message;
        *message.mutable_gate() =
            MakeGate(run_.config(), run_.state(), registry.GetVersionRecord(version));
        session.Send(group, std::move(message));
      }
    }
    if (std::string serialized = notice.SerializeAsString(); serialized != session.sent_notice) {
      session.sent_notice = std::move(serialized);
      v1::ServerMessage message;
      *message.mutable_notice() = notice;
      session.Send(group, std::move(message));
      if (session.hello.collects_offline()) {
        LabelReservations::RecordSentShare(session, notice.remaining_labels());
      }
    }
    unpromised_labels -= session.CountPromisedLabels();
  }
}

absl::Status SessionManager::RequestTelemetry(std::string_view worker_id) const {
  const Session* const session = sessions_.FindByStreamId(worker_id);
  if (session == nullptr) {
    return absl::NotFoundError(absl::StrFormat("worker '%s' is not connected", worker_id));
  }
  v1::ServerMessage message;
  message.set_watched(true);
  session->connection->Send(std::move(message));
  return absl::OkStatus();
}

void SessionManager::ListWorkers(absl::Time now, v1::Fleet& fleet) const {
  for (const Session& session : sessions_) {
    v1::Fleet::Worker& worker = *fleet.add_workers();
    worker.set_id(session.hello.stream_id());
    worker.set_source(session.hello.source());
    worker.set_version(session.acting_version);
    worker.set_lag(std::max<int64_t>(session.sent_version - session.acting_version, 0));
    worker.set_silent_seconds(absl::ToDoubleSeconds(now - session.last_activity_time));
    worker.set_steps(session.step_count);
    worker.set_labels(session.label_count);
    worker.set_error(session.load_error);
    if (session.newest_episode) worker.set_episode(*session.newest_episode);
  }
}

std::string SessionManager::GetNewestLoadError() const {
  const Session* newest = nullptr;
  for (const Session& session : sessions_) {
    if (session.load_error.empty()) continue;
    if (newest == nullptr || session.load_error_time >= newest->load_error_time) newest = &session;
  }
  if (newest == nullptr) return "";
  return absl::StrFormat("worker '%s' %s", newest->hello.source(), newest->load_error);
}

void SessionManager::RecordLoadError(Session& session,
                                     const v1::WorkerMessage::PolicyLoadError& error,
                                     absl::Time now) {
  if (error.message().empty()) {
    session.load_error.clear();
    return;
  }
  const std::string_view reason = TruncateUtf8(error.message(), kMaxLoadErrorBytes);
  if (std::exchange(session.failed_version, error.version()) != error.version()) {
    LogEvent(kError, "policy_load_failed",
             {{"run", run_.config().name()},
              {"source", session.hello.source()},
              {"version", error.version()},
              {"reason", reason}});
  }
  session.load_error = absl::StrFormat("cannot load version %d: %s", error.version(), reason);
  session.load_error_time = now;
  // The worker has dropped the assignment, so another worker may take it.
  if (!session.CanLoadVersion(session.assignment_version)) session.assignment_id = 0;
}

v1::ServerMessage::Notice SessionManager::MakeNotice() const {
  v1::ServerMessage::Notice notice;
  notice.set_phase(run_.phase());
  notice.set_reason(run_.status().reason());
  notice.set_paused(run_.status().paused());
  notice.set_max_episode_steps(run_.config().max_episode_steps());
  notice.set_stop_on_success(run_.config().stop_on_success());
  notice.set_jpeg_quality(run_.config().storage().jpeg_quality());
  if (const auto share =
          ComputeOfflineLabels(run_.config(), run_.status(),
                               std::ranges::count_if(sessions_, &Session::has_program_expert))) {
    notice.set_remaining_labels(*share);
    notice.set_offline_seconds(run_.config().rounds().lease_seconds());
  }
  return notice;
}

void SessionManager::RemoveSession(const Session& session, absl::Time now) {
  credits_.OrphanCredits(session.credits, now);
  credits_.reservations().HandleDisconnect(session, run_.config(), now);
  sessions_.Remove(session);
}

}  // namespace daggerfleet
