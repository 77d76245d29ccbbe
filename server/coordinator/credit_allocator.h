// Divides a run's label budget among its workers.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_CREDIT_ALLOCATOR_H_
#define DAGGERFLEET_SERVER_COORDINATOR_CREDIT_ALLOCATOR_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "daggerfleet/server/coordinator/label_reservations.h"
#include "daggerfleet/server/coordinator/session_table.h"

namespace daggerfleet {

// One credit allows one call of a program expert. Not thread-safe.
class CreditAllocator {
 public:
  // Limits on the labels that may still be collected, including those of outstanding credits.
  struct Limits {
    int64_t budget = 0;  // A hard limit.
    // The limit until the learner catches up. Grants exceed it by less than one credit unit.
    int64_t staleness = 0;
    int64_t round_labels = 0;  // The number of labels in a round, which bounds each grant.
  };

  // `sessions` must outlive the allocator.
  explicit CreditAllocator(SessionTable& sessions) : sessions_(sessions), reservations_(sessions) {}

  LabelReservations& reservations() { return reservations_; }
  const LabelReservations& reservations() const { return reservations_; }

  // Opens a request for credits, or cancels it if `request.unit` is 0.
  // InvalidArgument: `request.unit` is out of range.
  absl::Status HandleRequest(Session& session, const v1::WorkerMessage::Request& request,
                             absl::Time now);
  // Answers the open requests that `limits` allows, oldest first. Returns whether a request is
  // blocked by the staleness limit.
  bool GrantCredits(CommitGroup& group, Limits limits);
  // Charges `call_count` to the session's credits, and any excess to the orphaned credits.
  void SpendCredits(Session& session, int64_t call_count);
  // Reserves the credits of a disconnected worker, which may have spent them and may soon reconnect
  // with the rows. They return to the budget after a timeout.
  void OrphanCredits(int64_t credits, absl::Time now);

  // Returns the number of credits that may still become labels.
  int64_t CountOutstandingCredits(absl::Time now) const;
  // Returns the number of labels that workers may still collect, with credits or with reservations.
  int64_t CountPromisedLabels(absl::Time now) const;

 private:
  int64_t CountOrphanedCredits(absl::Time now) const {
    return now < orphan_expiry_time_ ? orphaned_credits_ : 0;
  }

  SessionTable& sessions_;
  LabelReservations reservations_;
  int64_t orphaned_credits_ = 0;
  absl::Time orphan_expiry_time_ = absl::InfinitePast();
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_CREDIT_ALLOCATOR_H_
