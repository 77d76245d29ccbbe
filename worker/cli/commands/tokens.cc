// daggerfleet tokens

#include <filesystem>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/credentials.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"

namespace daggerfleet::cli {
namespace {

Json ToJsonWithoutSecret(const v1::Token& token) {
  Json json = ToJson(token);
  json.erase("secret");
  return json;
}

}  // namespace

absl::Status CreateToken(const Flags& flags) {
  v1::Token request;
  if (v1::Token::Role role{};
      v1::Token::Role_Parse(absl::AsciiStrToUpper(flags.token.role), &role)) {
    request.set_role(role);
  }
  request.set_name(flags.token.name);
  request.set_run(flags.run_name);
  // The new credentials file trusts the same certificate as the caller's.
  ABSL_ASSIGN_OR_RETURN(Credentials credentials, Credentials::Load(flags.credentials_path));
  if (!credentials.tls) {
    return InvalidArgument(
        "--credentials: expected a file from `daggerfleet cluster init`, got none");
  }
  if (std::error_code ignored; std::filesystem::exists(flags.output_path, ignored)) {
    return absl::AlreadyExistsError("--out: " + flags.output_path + " already exists");
  }
  return RunWithClient(flags, [&](const Client& client) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::Token token, client.CreateToken(request));
    credentials.token = token.secret();
    if (absl::Status status = credentials.Save(flags.output_path); !status.ok()) {
      // The secret cannot be retrieved again, so the token would be unusable.
      client.RevokeToken(token.name()).IgnoreError();
      return status;
    }
    Json json = ToJsonWithoutSecret(token);
    json["credentials"] = flags.output_path;
    return PrintResult(
        flags, json,
        {{absl::StrFormat("Saved token '%s' in %s.", token.name(), flags.output_path)}});
  });
}

absl::Status ListTokens(const Flags& flags) {
  return RunWithClient(flags, [&](const Client& client) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::ListTokensResponse response, client.ListTokens());
    Json tokens = Json::array();
    TextTable table = {{"NAME", "ROLE", "RUN", "STATE"}};
    for (const v1::Token& token : response.tokens()) {
      tokens.push_back(ToJsonWithoutSecret(token));
      table.push_back({token.name(), tokens.back()["role"].get<std::string>(),
                       token.run().empty() ? "(all)" : token.run(),
                       token.disabled() ? "disabled by a restore" : "active"});
    }
    return PrintResult(flags, {{"tokens", tokens}}, table);
  });
}

absl::Status RevokeToken(const Flags& flags) {
  return RunWithClient(flags, [&](const Client& client) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::Token token, client.RevokeToken(flags.token.name));
    return PrintResult(
        flags, {{"revoked", token.name()}},
        {{absl::StrFormat("Revoked token '%s' and closed its streams.", token.name())}});
  });
}

absl::Status EnableTokens(const Flags& flags) {
  return RunWithClient(flags, [&](const Client& client) -> absl::Status {
    TextTable lines;
    for (const std::string& name : flags.token.enabled_names) {
      ABSL_RETURN_IF_ERROR(client.EnableToken(name).status());
      lines.push_back({absl::StrFormat("Enabled token '%s'.", name)});
    }
    return PrintResult(flags, {{"enabled", flags.token.enabled_names}}, lines);
  });
}

}  // namespace daggerfleet::cli
