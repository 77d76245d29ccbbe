// Keeps part of the label budget for the supervisors that collect while they are disconnected.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_LABEL_RESERVATIONS_H_
#define DAGGERFLEET_SERVER_COORDINATOR_LABEL_RESERVATIONS_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/time/time.h"
#include "daggerfleet/server/coordinator/session_table.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// A worker with `Hello.collects_offline` may spend the share in its last notice without credits.
// Any notice may be the last that reaches it, so a smaller share frees labels for the other workers
// only once the worker has sent another message. A reservation outlives its connection, and a
// restart of the server, by `rounds.lease_seconds`, after which the worker stops. Not thread-safe.
class LabelReservations {
 public:
  // `sessions` must outlive this object.
  explicit LabelReservations(const SessionTable& sessions) : sessions_(sessions) {}

  void LoadFromState(const store::RunState& state, const v1::Config& config, absl::Time now);
  void SaveToState(store::RunState& state) const;

  // Gives a new session the reservation of its stream.
  void HandleConnect(Session& session);
  void HandleDisconnect(const Session& session, const v1::Config& config, absl::Time now);
  void ReleaseExpired(absl::Time now);

  static void RecordSentShare(Session& session, int64_t share);
  // Call it before each message of the session is handled.
  static void ConfirmShare(Session& session);

  // Returns the labels that are reserved for disconnected workers.
  int64_t CountDisconnectedLabels() const;

 private:
  struct Reservation {
    int64_t labels = 0;
    absl::Time expiry_time;
  };

  void AddDisconnected(const std::string& stream_id, int64_t labels, const v1::Config& config,
                       absl::Time now);

  const SessionTable& sessions_;
  std::map<std::string, Reservation> disconnected_;  // By stream id.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_LABEL_RESERVATIONS_H_
