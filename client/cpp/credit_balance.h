// The worker's side of the credit protocol. One credit pays for one expert call.

#ifndef DAGGERFLEET_CLIENT_CPP_CREDIT_BALANCE_H_
#define DAGGERFLEET_CLIENT_CPP_CREDIT_BALANCE_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

// Tracks a worker's credits and builds its credit requests. Not thread-safe; does no I/O.
//
// `unit` is the number of credits that one step of all the worker's environments can cost.
class CreditBalance {
 public:
  // Returns whether the balance is low and no request is pending. After the final grant of a
  // budget, the balance is low only once it is zero.
  bool NeedsCredits(int64_t unit) const {
    return !is_request_pending_ &&
           credits_ < (is_final_grant_ ? 1 : std::max(unit, refill_threshold_));
  }

  // Returns how many environments may step: `unit` if the balance covers it, the remainder of the
  // final grant, or 0.
  int64_t GetStepAllowance(int64_t unit) const {
    return credits_ >= unit || is_final_grant_ ? std::min(credits_, unit) : 0;
  }

  // Returns the message that requests credits in multiples of `unit`, which must be positive.
  v1::WorkerMessage RequestCredits(int64_t unit);
  // Clears the balance and cancels a pending request. Returns the message that tells the server,
  // or nullopt if there was nothing to return or cancel.
  std::optional<v1::WorkerMessage> ReturnCredits();

  void AddGrant(const v1::ServerMessage::Grant& grant);
  // The balance stops at zero, because a human expert keeps labeling while disconnected.
  void SpendCredits(int64_t count) { credits_ = std::max<int64_t>(credits_ - count, 0); }
  // Credits and requests expire with the connection on which they were made.
  void HandleDisconnect();

  int64_t credits() const { return credits_; }

 private:
  int64_t credits_ = 0;
  int64_t refill_threshold_ = 0;
  bool is_request_pending_ = false;
  bool is_final_grant_ = false;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CLIENT_CPP_CREDIT_BALANCE_H_
