// daggerfleet policies

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"

namespace daggerfleet::cli {

absl::Status ListPolicies(const Flags& flags) {
  return RunOnNamedRun(flags, [&](const Client& client, const v1::Run& run) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::ListVersionsResponse response, client.ListVersions(run));
    TextTable table = {{"VERSION", "LABELS", "LOSS", "OWN LOSS", "RETURN", "SUCCESS", "ALIASES"}};
    for (const v1::Version& version : response.versions()) {
      table.push_back({absl::StrCat(version.number()), absl::StrCat(version.labels()),
                       FormatNumber(version.loss()),
                       FormatNumber(version.own_loss(), version.has_own_loss()),
                       FormatNumber(version.selection().mean_return(), version.has_selection()),
                       FormatSuccessRate(version.selection()),
                       version.pruned() ? "(pruned)" : absl::StrJoin(version.aliases(), ", ")});
    }
    return PrintResult(flags, ToJson(response), table);
  });
}

absl::Status ExportPolicy(const Flags& flags) {
  return RunOnNamedRun(flags, [&](const Client& client, const v1::Run& run) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const Policy policy, client.GetPolicy(run, flags.policy_version));
    ABSL_RETURN_IF_ERROR(policy.Save(flags.output_path));
    return PrintResult(
        flags, {{"version", policy.version()}, {"policy", flags.output_path}},
        {{absl::StrFormat("Saved version %d as %s.", policy.version(), flags.output_path)}});
  });
}

absl::Status PromotePolicy(const Flags& flags) {
  return RunOnNamedRun(flags, [&](const Client& client, const v1::Run& run) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::Version version, client.Promote(run, flags.policy_version));
    return PrintResult(flags, ToJson(version),
                       {{absl::StrFormat("Version %d is now stable.", version.number())}});
  });
}

}  // namespace daggerfleet::cli
