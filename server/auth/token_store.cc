#include "daggerfleet/server/auth/token_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "daggerfleet/core/util/credentials.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/json.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/server/store/backup.h"
#include "daggerfleet/server/store/keys.h"

namespace daggerfleet {
namespace {

// The result of IdentifyWritableDirectory() for the directory of the revocation file.
constexpr char kRevocationDirectoryKey[] = "revocation_directory";
// The hashes of the initial tokens of the last server with secrets.
constexpr char kInitialHashesKey[] = "initial_token_hashes";

// Returns a string that differs for every copy of `directory`. It is empty if the directory is
// read-only, or if its file system has no creation times.
std::string IdentifyWritableDirectory(const std::filesystem::path& directory) {
  struct statx status{};
  if (access(directory.c_str(), W_OK) != 0 ||
      statx(AT_FDCWD, directory.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0 ||
      (status.stx_mask & STATX_BTIME) == 0) {
    return "";
  }
  return absl::StrFormat("%d %d.%09d", status.stx_ino, status.stx_btime.tv_sec,
                         status.stx_btime.tv_nsec);
}

absl::Status ValidateName(std::string_view field_name, std::string_view value) {
  if (std::ssize(value) > kMaxNameBytes) {
    return InvalidArgument("%s: expected at most %d bytes, got %d", field_name, kMaxNameBytes,
                           value.size());
  }
  if (std::ranges::any_of(value, absl::ascii_iscntrl)) {
    return InvalidArgument("%s: expected no control characters", field_name);
  }
  return absl::OkStatus();
}

absl::Status ValidateToken(const v1::Token& token) {
  ABSL_RETURN_IF_ERROR(ValidateName("name", token.name()));
  ABSL_RETURN_IF_ERROR(ValidateName("run", token.run()));
  if (token.name().empty()) return InvalidArgument("name: expected a non-empty string");
  if (token.role() < v1::Token::READ || token.role() > v1::Token::OPERATOR) {
    return InvalidArgument("role: expected read, operator, worker or admin");
  }
  return absl::OkStatus();
}

bool IsUnscopedAdmin(const store::TokenRecord& record) {
  return record.token().role() == v1::Token::ADMIN && record.token().run().empty() &&
         !record.token().disabled();
}

bool IsDisabled(const store::TokenRecord& record) { return record.token().disabled(); }

// Moves the tokens named `name` to the end of `records`, and returns them. There can be several,
// because a tokens file may repeat a name.
std::span<store::TokenRecord> PartitionByName(std::vector<store::TokenRecord>& records,
                                              std::string_view name) {
  return std::ranges::partition(
      records, [&](const store::TokenRecord& record) { return record.token().name() != name; });
}

// A failure is only logged: the secrets directory may be read-only, and that must not prevent a
// revocation.
void WriteRevocationFile(const std::filesystem::path& path, std::string_view contents) {
  if (const absl::Status status = ReplaceFile(path, contents, FileAccess::kOwnerOnly);
      !status.ok()) {
    LogEvent(kWarning, "revocations_only_in_store", {{"reason", status.message()}});
  }
}

}  // namespace

absl::StatusOr<std::vector<store::TokenRecord>> ReadTokensFile(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxConfigBytes));
  const Json entries = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto is_well_formed = [](const Json& entry) {
    return entry.is_object() && std::ranges::all_of(entry, &Json::is_string) &&
           entry.value("hash", "").size() == HashSecret("").size();
  };
  if (!entries.is_array() || entries.empty() || !std::ranges::all_of(entries, is_well_formed)) {
    return InvalidArgument(
        "%s: expected a list of tokens, each with a name, a role and a SHA-256 hash",
        path.string());
  }
  std::vector<store::TokenRecord> records;
  for (const Json& entry : entries) {
    store::TokenRecord& record = records.emplace_back();
    record.set_hash(absl::AsciiStrToLower(entry.value("hash", "")));
    v1::Token& token = *record.mutable_token();
    token.set_name(entry.value("name", ""));
    token.set_run(entry.value("run", ""));
    if (v1::Token::Role role{};
        v1::Token::Role_Parse(absl::AsciiStrToUpper(entry.value("role", "")), &role)) {
      token.set_role(role);
    }
    ABSL_RETURN_IF_ERROR(PrefixError(path.string(), ValidateToken(token)));
  }
  return records;
}

absl::StatusOr<std::vector<std::string>> ListStoredTokenNames(const Store& store) {
  std::vector<std::string> names;
  ABSL_RETURN_IF_ERROR(store.ScanRecords<store::TokenRecord>(
      keys::kTokenPrefix, keys::MakePrefixEnd(keys::kTokenPrefix), [&](store::TokenRecord& record) {
        if (!record.revoked()) names.push_back(record.token().name());
        return absl::OkStatus();
      }));
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<std::unique_ptr<TokenStore>> TokenStore::Open(
    Store& store, const std::vector<store::TokenRecord>& initial_tokens,
    std::optional<std::filesystem::path> revocation_path) {
  std::unique_ptr<TokenStore> tokens(new TokenStore(
      store, /*authentication_enabled=*/!initial_tokens.empty(), std::move(revocation_path)));
  const auto add_record = [&](const store::TokenRecord& record) {
    const absl::MutexLock lock(tokens->mu_);
    tokens->entries_by_hash_[record.hash()].record = record;
    return absl::OkStatus();
  };
  for (const store::TokenRecord& record : initial_tokens) {
    ABSL_RETURN_IF_ERROR(add_record(record));
  }
  // Stored records are added last, because they include the revocations of initial tokens.
  ABSL_RETURN_IF_ERROR(store.ScanRecords<store::TokenRecord>(
      keys::kTokenPrefix, keys::MakePrefixEnd(keys::kTokenPrefix), add_record));
  if (tokens->revocation_path_) {
    ABSL_RETURN_IF_ERROR(tokens->MergeRevocationFile(*tokens->revocation_path_));
  }
  if (tokens->authentication_enabled_) {
    ABSL_RETURN_IF_ERROR(tokens->VerifyRestoredTokens(initial_tokens));
  }
  return tokens;
}

// Revokes the hashes that the file lists, and adds those that only the store has to the file.
absl::Status TokenStore::MergeRevocationFile(const std::filesystem::path& path) {
  absl::StatusOr<std::string> contents = ReadFile(path, INT32_MAX);
  // The first revocation creates the file.
  if (absl::IsNotFound(contents.status())) contents = "";
  ABSL_RETURN_IF_ERROR(contents.status());
  {
    const absl::MutexLock lock(mu_);
    for (const std::string_view hash :
         absl::StrSplit(*contents, absl::ByAsciiWhitespace(), absl::SkipEmpty())) {
      entries_by_hash_[absl::AsciiStrToLower(hash)].record.set_revoked(true);
    }
  }
  const std::string merged_contents = FormatRevokedHashes();
  if (!merged_contents.empty() && merged_contents != *contents) {
    WriteRevocationFile(path, merged_contents);
  }
  return absl::OkStatus();
}

absl::Status TokenStore::VerifyRestoredTokens(
    const std::vector<store::TokenRecord>& initial_tokens) {
  Transaction transaction(store_);
  transaction.AllowReservedSpace();  // A server must be able to start on a full disk.
  const bool is_restored = transaction.Get(kUnverifiedTokensKey).has_value();
  const std::string recorded_directory = transaction.Get(kRevocationDirectoryKey).value_or("");
  const std::string recorded_hashes = transaction.Get(kInitialHashesKey).value_or("");
  // A server without secrets records nothing, so that the next one with secrets verifies again.
  std::string directory;
  if (revocation_path_) {
    directory = IdentifyWritableDirectory(revocation_path_->parent_path());
    if (is_restored) transaction.Erase(kUnverifiedTokensKey);
    transaction.Put(kRevocationDirectoryKey, directory);
    transaction.Put(
        kInitialHashesKey,
        absl::StrJoin(initial_tokens | std::views::transform(&store::TokenRecord::hash), " "));
  }
  if (!is_restored || (!directory.empty() && directory == recorded_directory)) {
    return transaction.Commit();
  }

  std::vector<std::string> disabled_names;
  for (store::TokenRecord& record : GetActiveRecords()) {
    // The initial admin tokens are needed to enable the others.
    if (std::ranges::contains(initial_tokens, record.hash(), &store::TokenRecord::hash) &&
        (IsUnscopedAdmin(record) || !recorded_hashes.contains(record.hash()))) {
      continue;
    }
    record.mutable_token()->set_disabled(true);
    if (revocation_path_) transaction.PutRecord(keys::kTokenPrefix + record.hash(), record);
    disabled_names.push_back(record.token().name());
    const absl::MutexLock lock(mu_);
    entries_by_hash_[record.hash()].record = record;
  }
  if (!disabled_names.empty()) LogEvent(kWarning, "tokens_disabled", {{"names", disabled_names}});
  return transaction.Commit();
}

std::string TokenStore::FormatRevokedHashes() const {
  std::string text;
  const absl::MutexLock lock(mu_);
  for (const auto& [hash, entry] : entries_by_hash_) {
    if (entry.record.revoked()) absl::StrAppend(&text, hash, "\n");
  }
  return text;
}

absl::StatusOr<Principal> TokenStore::Authenticate(std::string_view authorization_header) const {
  if (!authentication_enabled_) {
    Principal anonymous_admin;
    anonymous_admin.token.set_role(v1::Token::ADMIN);
    return anonymous_admin;
  }
  std::string_view secret = authorization_header;
  if (!absl::ConsumePrefix(&secret, "Bearer ")) {
    return absl::UnauthenticatedError(
        "the server needs a token: set DAGGERFLEET_CREDENTIALS to the path of a credentials file");
  }
  // The lookup is not constant-time. Its timing can leak only hashes, which reveal no secret.
  const std::string hash = HashSecret(secret);
  const absl::MutexLock lock(mu_);
  const auto it = entries_by_hash_.find(hash);
  if (it == entries_by_hash_.end()) return absl::UnauthenticatedError("the token is unknown");
  const Entry& entry = it->second;
  if (entry.record.revoked()) return absl::UnauthenticatedError("the token was revoked");
  if (entry.record.token().disabled()) {
    return absl::UnauthenticatedError(absl::StrFormat(
        "the token '%s' is disabled, because it may have been revoked after the backup that the "
        "server was restored from: an admin can enable it with `daggerfleet tokens enable`",
        entry.record.token().name()));
  }
  return Principal{entry.record.token(), entry.revoked.get_token()};
}

absl::StatusOr<v1::Token> TokenStore::CreateToken(v1::Token token) {
  if (!authentication_enabled_) {
    return absl::FailedPreconditionError(
        "authentication is disabled on this server: start it with --secrets, using a directory "
        "from `daggerfleet cluster init`");
  }
  ABSL_RETURN_IF_ERROR(ValidateToken(token));
  const absl::MutexLock lock(write_mu_);
  std::vector<store::TokenRecord> active_records = GetActiveRecords();
  const std::span<store::TokenRecord> matches = PartitionByName(active_records, token.name());
  if (!std::ranges::all_of(matches, IsDisabled)) {
    return absl::AlreadyExistsError(absl::StrFormat("token '%s' already exists", token.name()));
  }
  if (std::ssize(active_records) - std::ssize(matches) >= kMaxTokens) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the server has reached its limit of %d tokens; revoke one first", kMaxTokens));
  }
  ABSL_RETURN_IF_ERROR(RevokeRecords(matches));
  store::TokenRecord record;
  token.clear_secret();
  token.clear_disabled();
  *record.mutable_token() = token;
  token.set_secret(GenerateSecret());
  record.set_hash(HashSecret(token.secret()));
  ABSL_RETURN_IF_ERROR(SaveRecord(record));
  return token;
}

absl::StatusOr<v1::Token> TokenStore::RevokeToken(std::string_view name) {
  const absl::MutexLock lock(write_mu_);
  std::vector<store::TokenRecord> records = GetActiveRecords();
  const std::span<store::TokenRecord> matches = PartitionByName(records, name);
  if (matches.empty()) return absl::NotFoundError(absl::StrFormat("no token is named '%s'", name));
  if (std::ranges::any_of(matches, IsUnscopedAdmin) &&
      std::ranges::none_of(std::span(records).first(records.size() - matches.size()),
                           IsUnscopedAdmin)) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "cannot revoke '%s', which is the last admin token: create another first", name));
  }
  ABSL_RETURN_IF_ERROR(RevokeRecords(matches));
  return matches.front().token();
}

absl::StatusOr<v1::Token> TokenStore::EnableToken(std::string_view name) {
  const absl::MutexLock lock(write_mu_);
  std::vector<store::TokenRecord> records = GetActiveRecords();
  const std::span<store::TokenRecord> matches = PartitionByName(records, name);
  if (std::ranges::none_of(matches, IsDisabled)) {
    return absl::NotFoundError(absl::StrFormat("no disabled token is named '%s'", name));
  }
  for (store::TokenRecord& record : matches) {
    record.mutable_token()->clear_disabled();
    ABSL_RETURN_IF_ERROR(SaveRecord(record));
  }
  return matches.front().token();
}

absl::Status TokenStore::RevokeRecords(std::span<store::TokenRecord> records) {
  for (store::TokenRecord& record : records) {
    record.set_revoked(true);
    ABSL_RETURN_IF_ERROR(SaveRecord(record));
  }
  if (revocation_path_ && !records.empty()) {
    WriteRevocationFile(*revocation_path_, FormatRevokedHashes());
  }
  return absl::OkStatus();
}

v1::ListTokensResponse TokenStore::ListTokens() const {
  v1::ListTokensResponse response;
  for (const store::TokenRecord& record : GetActiveRecords()) {
    *response.add_tokens() = record.token();
  }
  std::ranges::sort(*response.mutable_tokens(), {}, &v1::Token::name);
  return response;
}

absl::Status TokenStore::SaveRecord(const store::TokenRecord& record) {
  Transaction transaction(store_);
  transaction.PutRecord(keys::kTokenPrefix + record.hash(), record);
  ABSL_RETURN_IF_ERROR(transaction.Commit());
  absl::ReleasableMutexLock lock(mu_);
  Entry& entry = entries_by_hash_[record.hash()];
  entry.record = record;
  std::stop_source revoked = entry.revoked;
  lock.Release();
  // This runs the stop callbacks of the token's streams, so mu_ must not be held.
  if (record.revoked()) revoked.request_stop();
  return absl::OkStatus();
}

std::vector<store::TokenRecord> TokenStore::GetActiveRecords() const {
  std::vector<store::TokenRecord> records;
  const absl::MutexLock lock(mu_);
  for (const auto& [hash, entry] : entries_by_hash_) {
    if (!entry.record.revoked()) records.push_back(entry.record);
  }
  return records;
}

}  // namespace daggerfleet
