// Role-based access control for the server's calls.

#ifndef DAGGERFLEET_SERVER_AUTH_AUTHORIZER_H_
#define DAGGERFLEET_SERVER_AUTH_AUTHORIZER_H_

#include <atomic>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daggerfleet/server/auth/admission_controller.h"
#include "daggerfleet/server/auth/owner_check.h"
#include "daggerfleet/server/auth/token_store.h"

namespace daggerfleet {

// The caller's identity and admission slot. A handler holds it for the duration of its call.
// Move-only. Its const methods are thread-safe.
class CallContext {
 public:
  CallContext(Principal principal, CallSlot slot)
      : principal_(std::move(principal)), slot_(std::move(slot)) {}

  // PermissionDenied: the token is scoped to a run other than `run_name`.
  absl::Status CheckRunAccess(std::string_view run_name) const;

  // Unauthenticated: the token was revoked after the call started.
  absl::Status CheckNotRevoked() const;

  const Principal& principal() const { return principal_; }
  bool is_admin() const { return principal_.token.role() == v1::Token::ADMIN; }

 private:
  Principal principal_;
  CallSlot slot_;
};

// Decides which token may call which method. Thread-safe.
class Authorizer {
 public:
  // The arguments must outlive the authorizer. If `owner_check` is not null, every call must also
  // pass it.
  Authorizer(const TokenStore& tokens, AdmissionController& admission,
             const OwnerCheck* owner_check = nullptr)
      : tokens_(tokens), admission_(admission), owner_check_(owner_check) {}

  // Authenticates the caller, checks its role, and then admits the call, so that unauthorized
  // callers never occupy a slot. `method` is the name of an RPC, or "Metrics". The handler must
  // still call CheckRunAccess() for each run that it accesses. See OwnerCheck for `peer`.
  // Unauthenticated: the token is missing, unknown or revoked.
  // PermissionDenied: the token's role or scope does not allow `method`, or `method` is unknown.
  // Unavailable: the server is draining, or at its stream limit.
  absl::StatusOr<CallContext> AuthorizeCall(std::string_view method,
                                            std::string_view authorization_header,
                                            std::string_view peer = {});

  // The number of times that AuthorizeCall() has returned an error.
  int64_t rejected_call_count() const { return rejected_call_count_; }

 private:
  const TokenStore& tokens_;
  AdmissionController& admission_;
  const OwnerCheck* const owner_check_;
  std::atomic<int64_t> rejected_call_count_ = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_AUTH_AUTHORIZER_H_
