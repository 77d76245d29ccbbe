#include "daggerfleet/server/auth/authorizer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace daggerfleet {
namespace {

// Bits of a permission mask. An admin may call every method, whatever its mask.
constexpr unsigned kAdminOnly = 0;
constexpr unsigned kRead = 1U << 0U;
constexpr unsigned kWork = 1U << 1U;
constexpr unsigned kOperate = 1U << 2U;

// A kServer method is denied to tokens that are scoped to a run.
enum class Scope : uint8_t { kRun, kServer };

struct MethodRule {
  std::string_view method;
  unsigned permissions;  // The caller needs at least one of them.
  CallKind kind = CallKind::kUnary;
  Scope scope = Scope::kRun;
};

// A method that is not listed is denied to every caller.
constexpr auto kMethodRules = std::to_array<MethodRule>({
    // The handler lets a worker token open an existing run, but not create one.
    {"CreateRun", kWork},
    {"GetRun", kRead | kWork},
    {"ListRuns", kRead | kWork},
    {"WatchRun", kRead | kWork, CallKind::kStream},
    {"ControlRun", kAdminOnly},
    {"DeleteRun", kAdminOnly},
    {"UpdateRun", kAdminOnly},
    {"ForkRun", kAdminOnly, CallKind::kUnary, Scope::kServer},
    {"Work", kWork, CallKind::kStream},
    {"AddData", kWork, CallKind::kStream},
    {"ReadData", kRead, CallKind::kStream},
    {"Retract", kAdminOnly},
    {"UpdateEpisode", kOperate},
    {"PurgeData", kAdminOnly},
    {"Sample", kRead},
    {"PublishPolicy", kAdminOnly},
    {"ListVersions", kRead | kWork},
    {"GetPolicy", kRead | kWork, CallKind::kStream},
    {"ScorePolicy", kRead, CallKind::kStream},
    {"Promote", kAdminOnly},
    {"Backup", kAdminOnly, CallKind::kUnary, Scope::kServer},
    {"Check", kAdminOnly, CallKind::kUnary, Scope::kServer},
    {"CreateToken", kAdminOnly, CallKind::kUnary, Scope::kServer},
    {"ListTokens", kAdminOnly, CallKind::kUnary, Scope::kServer},
    {"RevokeToken", kAdminOnly, CallKind::kUnary, Scope::kServer},
    {"EnableToken", kAdminOnly, CallKind::kUnary, Scope::kServer},
    {"GetCurves", kRead},
    {"ListEpisodes", kRead},
    {"GetEpisode", kRead},
    {"GetStep", kRead},
    {"GetFleet", kRead},
    {"WatchWorker", kRead},
    {"Drive", kOperate},
    {"Attend", kWork, CallKind::kStream},
    {"Metrics", kRead, CallKind::kUnary, Scope::kServer},
});

bool IsRoleAllowed(v1::Token::Role role, const MethodRule& rule) {
  switch (role) {
    case v1::Token::ADMIN:
      return true;
    case v1::Token::WORKER:
      return (rule.permissions & kWork) != 0;
    case v1::Token::OPERATOR:
      return (rule.permissions & (kRead | kOperate)) != 0;
    default:
      return (rule.permissions & kRead) != 0;
  }
}

absl::Status TokenScopeError(const v1::Token& token) {
  return absl::PermissionDeniedError(
      absl::StrFormat("token '%s' is restricted to run '%s'", token.name(), token.run()));
}

}  // namespace

absl::Status CallContext::CheckRunAccess(std::string_view run_name) const {
  const v1::Token& token = principal_.token;
  return token.run().empty() || token.run() == run_name ? absl::OkStatus() : TokenScopeError(token);
}

absl::Status CallContext::CheckNotRevoked() const {
  return principal_.revoked.stop_requested() ? absl::UnauthenticatedError("the token was revoked")
                                             : absl::OkStatus();
}

absl::StatusOr<CallContext> Authorizer::AuthorizeCall(std::string_view method,
                                                      std::string_view authorization_header,
                                                      std::string_view peer) {
  absl::Cleanup count_rejection = [this] { ++rejected_call_count_; };
  if (owner_check_ != nullptr) {
    ABSL_RETURN_IF_ERROR(owner_check_->CheckCall(peer, authorization_header));
  }
  ABSL_ASSIGN_OR_RETURN(Principal principal, tokens_.Authenticate(authorization_header));
  const v1::Token& token = principal.token;
  const auto* rule = std::ranges::find(kMethodRules, method, &MethodRule::method);
  if (rule == kMethodRules.end() || !IsRoleAllowed(token.role(), *rule)) {
    return absl::PermissionDeniedError(
        absl::StrFormat("token '%s' has the role %s, which may not call %s", token.name(),
                        absl::AsciiStrToLower(v1::Token::Role_Name(token.role())), method));
  }
  if (rule->scope == Scope::kServer && !token.run().empty()) return TokenScopeError(token);
  ABSL_ASSIGN_OR_RETURN(CallSlot slot, admission_.AdmitCall(rule->kind));
  std::move(count_rejection).Cancel();
  return CallContext(std::move(principal), std::move(slot));
}

}  // namespace daggerfleet
