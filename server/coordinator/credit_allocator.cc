#include "daggerfleet/server/coordinator/credit_allocator.h"

#include <algorithm>
#include <utility>

#include "daggerfleet/core/util/errors.h"

namespace daggerfleet {

namespace {

constexpr int64_t kMaxCreditUnit = 1 << 20;
// Longer than a worker's maximum reconnect backoff.
constexpr absl::Duration kOrphanTimeout = absl::Seconds(5);
// A grant is sized to last this long, so that a slow worker cannot hold the rest of the budget.
constexpr absl::Duration kTargetGrantDuration = absl::Milliseconds(250);
constexpr double kMaxGrantGrowth = 1024;
// After this long without a message, a worker's credits no longer count towards the staleness
// limit, so that it does not block the others. It keeps them.
constexpr absl::Duration kStallTimeout = absl::Seconds(1);

bool IsSpendingCredits(const Session& session, absl::Time now) {
  return now - session.last_activity_time < kStallTimeout &&
         (!session.has_open_request || session.credits >= session.credit_unit);
}

}  // namespace

absl::Status CreditAllocator::HandleRequest(Session& session,
                                            const v1::WorkerMessage::Request& request,
                                            absl::Time now) {
  if (request.unit() < 0 || request.unit() > kMaxCreditUnit) {
    return InvalidArgument("unit: expected 0 to %d, got %d", kMaxCreditUnit, request.unit());
  }
  sessions_.MoveToBack(session);
  session.has_open_request = request.unit() > 0;
  if (request.empty() || !session.has_open_request) session.credits = 0;
  session.is_collecting = session.has_open_request;
  if (!session.has_open_request) {
    session.reserved_labels = session.unspent_offline_share = 0;
    return absl::OkStatus();
  }
  session.credit_unit = request.unit();
  if (session.last_grant > 0) {
    const double growth = absl::FDivDuration(kTargetGrantDuration, now - session.last_grant_time);
    session.max_grant = static_cast<int64_t>(static_cast<double>(session.last_grant) *
                                             std::clamp(growth, 0.0, kMaxGrantGrowth));
  }
  return absl::OkStatus();
}

bool CreditAllocator::GrantCredits(CommitGroup& group, Limits limits) {
  limits.budget -= CountPromisedLabels(group.now);
  int64_t collector_count = 0;
  for (const Session& session : sessions_) {
    if (IsSpendingCredits(session, group.now)) limits.staleness -= session.credits;
    if (session.has_program_expert()) ++collector_count;
  }
  const int64_t labels_per_worker = limits.round_labels / std::max<int64_t>(collector_count, 2);
  bool is_blocked = false;
  for (Session& session : sessions_) {
    // A worker's own reservation is available to it.
    const int64_t own_labels = session.CountPromisedLabels() - session.credits;
    const int64_t budget = limits.budget + own_labels;
    // Once the budget is exhausted, a worker that holds less than one unit still gets an empty
    // grant, which tells it to spend the remainder.
    if (!session.has_open_request || (budget <= 0 && session.credits == 0)) continue;
    if (budget > 0 && limits.staleness <= 0) {
      is_blocked = true;
      continue;
    }
    const int64_t unit_count = std::max<int64_t>(
        std::min({labels_per_worker, session.max_grant, limits.staleness}) / session.credit_unit,
        1);
    const int64_t credits = std::clamp<int64_t>(budget, 0, unit_count * session.credit_unit);
    limits.budget -= std::max<int64_t>(credits - own_labels, 0);
    limits.staleness -= credits;
    session.credits += credits;
    session.has_open_request = false;
    session.last_grant = credits;
    session.last_grant_time = session.last_activity_time = group.now;

    v1::ServerMessage message;
    message.mutable_grant()->set_credits(credits);
    message.mutable_grant()->set_last(budget <= credits);
    session.Send(group, std::move(message));
  }
  return is_blocked;
}

void CreditAllocator::SpendCredits(Session& session, int64_t call_count) {
  const int64_t session_credits = std::min(call_count, session.credits);
  session.credits -= session_credits;
  session.unspent_offline_share -= std::min(call_count, session.unspent_offline_share);
  session.reserved_labels -= std::min(call_count, session.reserved_labels);
  orphaned_credits_ -= std::min(call_count - session_credits, orphaned_credits_);
}

void CreditAllocator::OrphanCredits(int64_t credits, absl::Time now) {
  if (credits == 0) return;
  orphaned_credits_ = CountOrphanedCredits(now) + credits;
  orphan_expiry_time_ = now + kOrphanTimeout;
}

int64_t CreditAllocator::CountOutstandingCredits(absl::Time now) const {
  int64_t total = CountOrphanedCredits(now);
  for (const Session& session : sessions_) total += session.credits;
  return total;
}

int64_t CreditAllocator::CountPromisedLabels(absl::Time now) const {
  int64_t total = CountOrphanedCredits(now) + reservations_.CountDisconnectedLabels();
  for (const Session& session : sessions_) total += session.CountPromisedLabels();
  return total;
}

}  // namespace daggerfleet
