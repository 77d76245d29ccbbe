// The server's access tokens. Only the hashes of their secrets are stored.

#ifndef DAGGERFLEET_SERVER_AUTH_TOKEN_STORE_H_
#define DAGGERFLEET_SERVER_AUTH_TOKEN_STORE_H_

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/store/store.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// An authenticated caller.
struct Principal {
  v1::Token token;          // Without its secret.
  std::stop_token revoked;  // A stop is requested when the token is revoked.
};

// Reads a file in the format of kTokensFile. InvalidArgument: it is malformed, or has no tokens.
absl::StatusOr<std::vector<store::TokenRecord>> ReadTokensFile(const std::filesystem::path& path);

// Returns the names of the tokens that were created in `store`, and are not revoked.
absl::StatusOr<std::vector<std::string>> ListStoredTokenNames(const Store& store);

// Thread-safe. Authenticate() never waits for the disk.
class TokenStore {
 public:
  // Combines `initial_tokens` with the tokens that were created or revoked in `store`, which must
  // outlive the result. If `initial_tokens` is empty, authentication is disabled and every caller
  // is an admin. If `revocation_path` is set, revocations are also recorded in that file, so that
  // restoring an older backup does not undo them. After a restore, unless that file is in the very
  // directory that the backed-up server could write to, every token that it knew is disabled,
  // except the admin tokens for the whole server in `initial_tokens`.
  static absl::StatusOr<std::unique_ptr<TokenStore>> Open(
      Store& store, const std::vector<store::TokenRecord>& initial_tokens,
      std::optional<std::filesystem::path> revocation_path = std::nullopt);

  // `authorization_header` has the form "Bearer SECRET".
  // Unauthenticated: the token is missing, unknown, revoked or disabled.
  absl::StatusOr<Principal> Authenticate(std::string_view authorization_header) const
      ABSL_LOCKS_EXCLUDED(mu_);

  // Stores `token` durably, and returns it with a new secret.
  // FailedPrecondition: authentication is disabled.
  // InvalidArgument: the name, role or run is invalid.
  // AlreadyExists: an enabled token has this name. A disabled one is revoked and replaced.
  // ResourceExhausted: kMaxTokens tokens are active.
  absl::StatusOr<v1::Token> CreateToken(v1::Token token) ABSL_LOCKS_EXCLUDED(write_mu_, mu_);

  // Revokes every token with this name durably, and triggers their Principal::revoked.
  // NotFound: no active token has this name.
  // FailedPrecondition: no admin token for the whole server would remain.
  absl::StatusOr<v1::Token> RevokeToken(std::string_view name) ABSL_LOCKS_EXCLUDED(write_mu_, mu_);

  // Enables every disabled token with this name durably. NotFound: there is none.
  absl::StatusOr<v1::Token> EnableToken(std::string_view name) ABSL_LOCKS_EXCLUDED(write_mu_, mu_);

  // Returns the tokens that are not revoked, sorted by name.
  v1::ListTokensResponse ListTokens() const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  struct Entry {
    store::TokenRecord record;
    std::stop_source revoked;
  };

  TokenStore(Store& store, bool authentication_enabled,
             std::optional<std::filesystem::path> revocation_path)
      : store_(store),
        authentication_enabled_(authentication_enabled),
        revocation_path_(std::move(revocation_path)) {}

  absl::Status MergeRevocationFile(const std::filesystem::path& path) ABSL_LOCKS_EXCLUDED(mu_);
  // Records whether the revocation file is complete, and disables tokens if that is not known.
  absl::Status VerifyRestoredTokens(const std::vector<store::TokenRecord>& initial_tokens)
      ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status RevokeRecords(std::span<store::TokenRecord> records) ABSL_LOCKS_EXCLUDED(mu_);
  std::string FormatRevokedHashes() const ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status SaveRecord(const store::TokenRecord& record) ABSL_LOCKS_EXCLUDED(mu_);
  std::vector<store::TokenRecord> GetActiveRecords() const ABSL_LOCKS_EXCLUDED(mu_);

  Store& store_;
  const bool authentication_enabled_;
  const std::optional<std::filesystem::path> revocation_path_;
  // Serializes changes. Unlike mu_, it is held during disk writes.
  absl::Mutex write_mu_ ABSL_ACQUIRED_BEFORE(mu_);
  mutable absl::Mutex mu_;
  std::map<std::string, Entry> entries_by_hash_ ABSL_GUARDED_BY(mu_);
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_AUTH_TOKEN_STORE_H_
