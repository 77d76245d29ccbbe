// The server's side of the worker protocol.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_SESSION_MANAGER_H_
#define DAGGERFLEET_SERVER_COORDINATOR_SESSION_MANAGER_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "daggerfleet/server/coordinator/ingest.h"
#include "daggerfleet/server/coordinator/policy_file_cache.h"
#include "daggerfleet/v1/console.pb.h"

namespace daggerfleet {

// Opens and closes a run's sessions, routes their messages, and keeps the workers up to date. Not
// thread-safe.
class SessionManager {
 public:
  // The arguments must outlive this object.
  SessionManager(RunContext& run, SessionTable& sessions, CreditAllocator& credits, Ingest& ingest,
                 const Scheduler& scheduler, PolicyFileCache& policy_files)
      : run_(run),
        sessions_(sessions),
        credits_(credits),
        ingest_(ingest),
        scheduler_(scheduler),
        policy_files_(policy_files) {}

  // Opens a session, which replaces any other with the same stream id. On an error from this method
  // or from HandleMessage(), the caller must close the connection.
  absl::Status OpenSession(CommitGroup& group, std::shared_ptr<WorkerConnection> connection,
                           v1::Hello hello);
  // Ignores the message if the session was evicted; the worker resends it after reconnecting.
  absl::Status HandleMessage(CommitGroup& group, const WorkerConnection& connection,
                             PreparedMessage& message);
  // Removes the connection's session, if it has one, and leaves the connection open.
  void HandleDisconnect(const WorkerConnection& connection, absl::Time now);
  // Evicts the workers that hold credits or an assignment, and whose lease has expired.
  void EvictExpiredSessions(CommitGroup& group);
  // If workers may collect more labels than the budget has left, makes them reconnect, which
  // cancels their credits.
  void RevokeExcessCredits(CommitGroup& group);
  // Closes every connection immediately, without waiting for a commit.
  void CloseSessions(const absl::Status& reason);

  // Makes SendWorkerUpdates() send every worker its gate again.
  void InvalidateGates();
  // Sends each worker the version, gate and notice that it does not have yet.
  void SendWorkerUpdates(CommitGroup& group);
  // Asks a worker to stream telemetry for the dashboard. NotFound: it is not connected.
  absl::Status RequestTelemetry(std::string_view worker_id) const;
  void ListWorkers(absl::Time now, v1::Fleet& fleet) const;
  // Returns the newest policy load error of a connected worker, or an empty string.
  std::string GetNewestLoadError() const;

 private:
  void RecordLoadError(Session& session, const v1::WorkerMessage::PolicyLoadError& error,
                       absl::Time now);
  // Returns the part of the notice that is the same for every worker.
  v1::ServerMessage::Notice MakeNotice() const;
  void RemoveSession(const Session& session, absl::Time now);

  RunContext& run_;
  SessionTable& sessions_;
  CreditAllocator& credits_;
  Ingest& ingest_;
  const Scheduler& scheduler_;
  PolicyFileCache& policy_files_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_SESSION_MANAGER_H_
