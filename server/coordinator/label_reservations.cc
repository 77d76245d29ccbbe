#include "daggerfleet/server/coordinator/label_reservations.h"

#include <algorithm>

namespace daggerfleet {

namespace {

// A worker may notice a lost connection this much later than the server does.
constexpr absl::Duration kDetectionDelay = absl::Seconds(5);

}  // namespace

void LabelReservations::LoadFromState(const store::RunState& state, const v1::Config& config,
                                      absl::Time now) {
  for (const store::LabelReservation& stored : state.label_reservations()) {
    AddDisconnected(stored.stream_id(), stored.labels(), config, now);
  }
}

void LabelReservations::SaveToState(store::RunState& state) const {
  state.clear_label_reservations();
  const auto save_reservation = [&](const std::string& stream_id, int64_t labels) {
    if (labels == 0) return;
    store::LabelReservation& stored = *state.add_label_reservations();
    stored.set_stream_id(stream_id);
    stored.set_labels(labels);
  };
  for (const auto& [stream_id, reservation] : disconnected_) {
    save_reservation(stream_id, reservation.labels);
  }
  for (const Session& session : sessions_) {
    save_reservation(session.hello.stream_id(), session.reserved_labels);
  }
}

void LabelReservations::HandleConnect(Session& session) {
  if (const auto entry = disconnected_.extract(session.hello.stream_id())) {
    session.reserved_labels = entry.mapped().labels;
  }
}

void LabelReservations::HandleDisconnect(const Session& session, const v1::Config& config,
                                         absl::Time now) {
  // A stream that only replays the outbox of a crashed worker frees that worker's reservation.
  if (session.hello.collects_offline() && session.reserved_labels > 0) {
    AddDisconnected(session.hello.stream_id(), session.reserved_labels, config, now);
  }
}

void LabelReservations::ReleaseExpired(absl::Time now) {
  std::erase_if(disconnected_,
                [now](const auto& entry) { return entry.second.expiry_time <= now; });
}

void LabelReservations::RecordSentShare(Session& session, int64_t share) {
  session.unspent_offline_share = share;
  session.reserved_labels = std::max(session.reserved_labels, share);
}

void LabelReservations::ConfirmShare(Session& session) {
  // Before its first request, a worker is still delivering what it collected while disconnected.
  if (session.has_program_expert()) session.reserved_labels = session.unspent_offline_share;
}

int64_t LabelReservations::CountDisconnectedLabels() const {
  int64_t total = 0;
  for (const auto& [stream_id, reservation] : disconnected_) total += reservation.labels;
  return total;
}

void LabelReservations::AddDisconnected(const std::string& stream_id, int64_t labels,
                                        const v1::Config& config, absl::Time now) {
  disconnected_[stream_id] = {
      .labels = labels,
      .expiry_time = now + absl::Seconds(config.rounds().lease_seconds()) + kDetectionDelay};
}

}  // namespace daggerfleet
