#include "daggerfleet/core/util/credentials.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/json.h"
#include "daggerfleet/core/util/limits.h"
#include "openssl/pem.h"
#include "openssl/rand.h"
#include "openssl/sha.h"
#include "openssl/x509v3.h"

namespace daggerfleet {
namespace {

template <typename T, auto Free>
using Owned = std::unique_ptr<T, decltype([](T* object) { Free(object); })>;
using Buffer = Owned<BIO, BIO_free>;
using Certificate = Owned<X509, X509_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;

constexpr int kLifetimeDays = 3650;

std::string EncodeHex(const std::array<unsigned char, 32>& bytes) {
  return absl::BytesToHexString({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::string GetContents(const Buffer& buffer) {
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(buffer.get(), &data));
  return {data, size};
}

Buffer MakeReadBuffer(const std::string& text) {
  return Buffer(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

bool AddExtension(X509* certificate, int extension_id, const std::string& value) {
  const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
      X509V3_EXT_conf_nid(nullptr, nullptr, extension_id, value.c_str()));
  return extension != nullptr && X509_add_ext(certificate, extension.get(), -1) == 1;
}

}  // namespace

std::string GenerateSecret() {
  std::array<unsigned char, 32> bytes{};
  CHECK_EQ(RAND_priv_bytes(bytes.data(), bytes.size()), 1);
  return "dft_" + EncodeHex(bytes);
}

std::string HashSecret(std::string_view secret) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(), digest.data());
  return EncodeHex(digest);
}

absl::StatusOr<TlsIdentity> GenerateTlsIdentity() {
  const Key key(EVP_EC_gen("P-256"));
  const Certificate owned(X509_new());
  X509* const certificate = owned.get();
  X509_NAME* const name = X509_get_subject_name(certificate);
  const Buffer certificate_text(BIO_new(BIO_s_mem()));
  const Buffer key_text(BIO_new(BIO_s_mem()));
  const bool succeeded =
      key != nullptr && X509_set_version(certificate, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate),
                              std::hash<std::string>()(GenerateSecret())) == 1 &&
      // Valid from 1970, because a robot without a battery-backed clock may boot with that date.
      ASN1_TIME_set(X509_getm_notBefore(certificate), 0) != nullptr &&
      X509_time_adj_ex(X509_getm_notAfter(certificate), kLifetimeDays, 0, nullptr) != nullptr &&
      X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(kServerName), -1, -1,
                                 0) == 1 &&
      X509_set_issuer_name(certificate, name) == 1 &&
      X509_set_pubkey(certificate, key.get()) == 1 &&
      AddExtension(certificate, NID_subject_alt_name,
                   absl::StrCat("DNS:", kServerName, ",DNS:localhost,IP:127.0.0.1")) &&
      AddExtension(certificate, NID_ext_key_usage, "serverAuth") &&
      X509_sign(certificate, key.get(), EVP_sha256()) > 0 &&
      PEM_write_bio_X509(certificate_text.get(), certificate) == 1 &&
      PEM_write_bio_PrivateKey(key_text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) ==
          1;
  if (!succeeded) return absl::InternalError("OpenSSL failed to generate a certificate");
  return TlsIdentity{GetContents(certificate_text), GetContents(key_text)};
}

absl::Status ValidateTlsIdentity(const TlsIdentity& identity) {
  char no_password[] = "";  // Without it, OpenSSL prompts for a password.
  const Certificate certificate(
      PEM_read_bio_X509(MakeReadBuffer(identity.certificate).get(), nullptr, nullptr, no_password));
  const Key key(
      PEM_read_bio_PrivateKey(MakeReadBuffer(identity.key).get(), nullptr, nullptr, no_password));
  if (certificate == nullptr)
    return InvalidArgument("%s: expected a PEM certificate", kCertificateFile);
  if (key == nullptr) return InvalidArgument("%s: expected a PEM key with no password", kKeyFile);
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return InvalidArgument("%s is not the key of %s", kKeyFile, kCertificateFile);
  }
  if (X509_cmp_current_time(X509_get0_notAfter(certificate.get())) < 0) {
    return InvalidArgument("%s has expired", kCertificateFile);
  }
  return absl::OkStatus();
}

absl::StatusOr<Credentials> Credentials::Load(const std::filesystem::path& path) {
  const auto get_variable = [](const char* name) {
    return std::string(absl::NullSafeStringView(std::getenv(name)));
  };
  const std::string file = path.empty() ? get_variable(kCredentialsVariable) : path.string();
  if (file.empty()) return Credentials{.token = get_variable(kTokenVariable)};
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(file, kMaxConfigBytes));
  // Exceptions are disabled, because their messages would quote the secret.
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.is_object() && std::ranges::all_of(json, &Json::is_string)) {
    Credentials credentials{json.value("token", ""), true, json.value("certificate", ""),
                            json.value("server_name", "")};
    if (!credentials.token.empty() && std::ranges::all_of(credentials.token, absl::ascii_isgraph)) {
      return credentials;
    }
  }
  return InvalidArgument("%s: expected a credentials file, which is JSON with a `token`", file);
}

absl::Status Credentials::Save(const std::filesystem::path& path) const {
  const Json json = {{"token", token}, {"certificate", certificate}, {"server_name", server_name}};
  return ReplaceFile(path, json.dump(2) + '\n', FileAccess::kOwnerOnly);
}

bool IsLoopback(std::string_view address) {
  const std::string host(address.substr(0, address.rfind(':')));
  in_addr ipv4_address{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &ipv4_address) == 1 &&
          ntohl(ipv4_address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

}  // namespace daggerfleet
