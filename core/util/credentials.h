// Tokens, TLS certificates and credentials files.

#ifndef DAGGERFLEET_CORE_UTIL_CREDENTIALS_H_
#define DAGGERFLEET_CORE_UTIL_CREDENTIALS_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace daggerfleet {

// The subject of every cluster certificate. A client trusts only its cluster's certificate, so it
// can verify this name regardless of the address that it connects to.
inline constexpr char kServerName[] = "daggerfleet";

// The files in the directory of `daggerfleet-server --secrets`. kTokensFile is a JSON list of
// objects with `name`, `role`, `hash` and optionally `run`.
inline constexpr char kCertificateFile[] = "certificate.pem";
inline constexpr char kKeyFile[] = "key.pem";
inline constexpr char kTokensFile[] = "tokens.json";
// The server writes the hashes of revoked tokens to this file in the same directory, one per line.
inline constexpr char kRevokedTokensFile[] = "revoked.txt";

// The environment variable in which a program passes its local server's token to its workers.
inline constexpr char kTokenVariable[] = "DAGGERFLEET_TOKEN";
inline constexpr char kCredentialsVariable[] = "DAGGERFLEET_CREDENTIALS";

// Returns 256 random bits as text.
std::string GenerateSecret();
// Returns the SHA-256 in hexadecimal. Secrets are too long to guess, so a slow hash is unnecessary.
std::string HashSecret(std::string_view secret);

struct TlsIdentity {
  std::string certificate;  // Both are in PEM format.
  std::string key;
};

// Creates a self-signed certificate for kServerName and loopback, valid for ten years.
absl::StatusOr<TlsIdentity> GenerateTlsIdentity();
// InvalidArgument: the certificate or the key is malformed, they do not match, or the certificate
// has expired.
absl::Status ValidateTlsIdentity(const TlsIdentity& identity);

// A client's TLS settings and token. The default is no TLS and no token.
struct Credentials {
  std::string token;
  bool tls = false;
  std::string certificate;  // PEM. If empty, the system's CAs are trusted.
  std::string server_name;  // The name to verify. Default: the address's host.

  // Reads a file written by `daggerfleet cluster init` or `tokens create`. `path` defaults to
  // DAGGERFLEET_CREDENTIALS. If neither is set, returns the token in DAGGERFLEET_TOKEN, without
  // TLS.
  static absl::StatusOr<Credentials> Load(const std::filesystem::path& path = {});
  // Writes a file that only its owner can read.
  absl::Status Save(const std::filesystem::path& path) const;
};

// `address` has the form "HOST:PORT".
bool IsLoopback(std::string_view address);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_UTIL_CREDENTIALS_H_
