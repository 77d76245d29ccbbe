// The workers that are connected to a run.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_SESSION_TABLE_H_
#define DAGGERFLEET_SERVER_COORDINATOR_SESSION_TABLE_H_

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "daggerfleet/server/coordinator/commit_group.h"
#include "daggerfleet/server/coordinator/worker_connection.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

// The in-memory state of one connected worker.
struct Session {
  // These take effect once `group` is committed.
  void Send(CommitGroup& group, v1::ServerMessage message) const;
  void SendPolicy(CommitGroup& group, PolicyFile file, bool for_assignment) const;
  void Close(CommitGroup& group, absl::Status status) const;

  bool has_program_expert() const { return credit_unit > 0; }
  bool CanLoadVersion(int64_t version) const { return version == 0 || version != failed_version; }
  // Returns how many more labels the worker may collect with no further message from the server.
  int64_t CountPromisedLabels() const { return std::max(credits, reserved_labels); }
  // Returns the one task that the worker runs, or an empty name if it has named none or several.
  std::string_view GetOnlyTask() const {
    return tasks.size() == 1 ? *tasks.begin() : std::string_view();
  }

  const std::shared_ptr<WorkerConnection> connection;
  const v1::Hello hello;  // Without its spaces.
  // When the worker last sent a message, or was given credits or an assignment. It starts the
  // lease.
  absl::Time last_activity_time;

  // What the worker was last sent.
  int64_t sent_version = 0;  // The target of the alias that it follows.
  std::optional<int64_t> sent_gate_epoch;
  std::optional<std::string> sent_notice;  // Serialized.
  int64_t assignment_id = 0;               // 0 while it has no assignment.
  int64_t assignment_version = 0;

  // The worker's last PolicyLoadError. `load_error` is empty once the worker has cleared it.
  int64_t failed_version = 0;
  std::string load_error;
  absl::Time load_error_time;

  // What the worker has delivered on this connection.
  int64_t step_count = 0;
  int64_t label_count = 0;
  int64_t acting_version = 0;             // The version that produced its newest row.
  std::optional<int64_t> newest_episode;  // Of its newest stored row.
  std::set<std::string> tasks;            // Those that its episodes have named.

  int64_t credits = 0;      // Granted, and not yet spent by a delivered batch.
  int64_t credit_unit = 0;  // Grants are multiples of it. 0 until the worker requests credits.
  bool has_open_request = false;
  int64_t max_grant = INT64_MAX;  // Estimated from the rate at which it spent its last grant.
  int64_t last_grant = 0;
  absl::Time last_grant_time;

  // For a worker that collects while it is disconnected.
  bool is_collecting = false;  // Its last request asked for credits.
  // What is left of the share in its newest notice, and of the largest share that it may be
  // following. The budget reserves the latter.
  int64_t unspent_offline_share = 0;
  int64_t reserved_labels = 0;
};

// Finds a session by connection or by stream id in constant time. Iteration is in the order of the
// sessions' last credit requests, oldest first. A reference stays valid until its session is
// removed. Not thread-safe.
class SessionTable {
 public:
  // The table must have no session with this connection or with `hello.stream_id`.
  Session& Add(std::shared_ptr<WorkerConnection> connection, v1::Hello hello, absl::Time now);
  void Remove(const Session& session);
  void MoveToBack(const Session& session);

  // These return null if there is no such session.
  Session* FindByConnection(const WorkerConnection& connection) const;
  Session* FindByStreamId(std::string_view stream_id) const;

  // The number of workers that run evaluation episodes.
  int evaluator_count() const { return evaluator_count_; }
  size_t size() const { return sessions_.size(); }
  bool empty() const { return sessions_.empty(); }
  auto begin() { return sessions_.begin(); }
  auto end() { return sessions_.end(); }
  auto begin() const { return sessions_.begin(); }
  auto end() const { return sessions_.end(); }

 private:
  std::list<Session> sessions_;
  absl::flat_hash_map<const WorkerConnection*, std::list<Session>::iterator> by_connection_;
  absl::flat_hash_map<std::string, Session*> by_stream_id_;
  int evaluator_count_ = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_SESSION_TABLE_H_
