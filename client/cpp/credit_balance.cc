#include "daggerfleet/client/cpp/credit_balance.h"

#include <utility>

namespace daggerfleet {

v1::WorkerMessage CreditBalance::RequestCredits(int64_t unit) {
  is_request_pending_ = true;
  v1::WorkerMessage message;
  message.mutable_request()->set_unit(unit);
  message.mutable_request()->set_empty(credits_ == 0);
  return message;
}

std::optional<v1::WorkerMessage> CreditBalance::ReturnCredits() {
  if (credits_ == 0 && !is_request_pending_) return std::nullopt;
  credits_ = 0;
  is_request_pending_ = false;
  v1::WorkerMessage message;
  message.mutable_request()->set_unit(0);
  message.mutable_request()->set_empty(true);
  return message;
}

void CreditBalance::AddGrant(const v1::ServerMessage::Grant& grant) {
  // Ignore a grant that was in flight when the request was cancelled.
  if (!std::exchange(is_request_pending_, false)) return;
  credits_ += grant.credits();
  refill_threshold_ = grant.credits() / 2 + 1;
  is_final_grant_ = grant.last();
}

void CreditBalance::HandleDisconnect() {
  credits_ = 0;
  is_request_pending_ = false;
}

}  // namespace daggerfleet
