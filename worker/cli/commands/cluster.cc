// daggerfleet cluster init

#include <filesystem>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/credentials.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"

namespace daggerfleet::cli {

absl::Status InitCluster(const Flags& flags) {
  const std::filesystem::path directory = flags.output_path;
  const std::filesystem::path server_directory = directory / "server";
  const auto get_credentials_path = [&](const std::string& role) {
    return (directory / (role + ".json")).string();
  };
  const Json paths = {{"secrets", server_directory.string()},
                      {"admin", get_credentials_path("admin")},
                      {"worker", get_credentials_path("worker")},
                      {"read", get_credentials_path("read")}};
  // The tokens file is written last, so a directory that has it is completely initialized.
  if (std::error_code ignored; std::filesystem::exists(server_directory / kTokensFile, ignored)) {
    const std::string message = flags.output_path + " already has a cluster's secrets";
    if (flags.exist_ok) return PrintResult(flags, paths, {{message + "."}});
    return absl::AlreadyExistsError(message + "; choose a new directory");
  }
  ABSL_RETURN_IF_ERROR(CreatePrivateDirectory(directory));
  ABSL_RETURN_IF_ERROR(CreatePrivateDirectory(server_directory));
  ABSL_ASSIGN_OR_RETURN(const TlsIdentity identity, GenerateTlsIdentity());
  ABSL_RETURN_IF_ERROR(
      ReplaceFile(server_directory / kKeyFile, identity.key, FileAccess::kOwnerOnly));
  ABSL_RETURN_IF_ERROR(ReplaceFile(server_directory / kCertificateFile, identity.certificate));
  Json tokens = Json::array();
  for (const char* role : {"admin", "worker", "read"}) {
    const Credentials credentials{GenerateSecret(), /*tls=*/true, identity.certificate,
                                  kServerName};
    ABSL_RETURN_IF_ERROR(credentials.Save(get_credentials_path(role)));
    tokens.push_back({{"name", role}, {"role", role}, {"hash", HashSecret(credentials.token)}});
  }
  ABSL_RETURN_IF_ERROR(
      ReplaceFile(server_directory / kTokensFile, tokens.dump(2) + '\n', FileAccess::kOwnerOnly));

  const auto format_export = [&](const char* role) {
    return absl::StrFormat("export %s=%s", kCredentialsVariable,
                           QuoteForShell(get_credentials_path(role)));
  };
  return PrintResult(flags, paths,
                     {{"Server:", "daggerfleet-server --data DIR --listen 0.0.0.0:7420 --secrets " +
                                      QuoteForShell(server_directory.string())},
                      {"Admin:", format_export("admin")},
                      {"Workers:", format_export("worker")},
                      {"Readers:", format_export("read")}});
}

}  // namespace daggerfleet::cli
