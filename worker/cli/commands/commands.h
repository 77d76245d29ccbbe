// The commands of `daggerfleet`. Each blocks until it is done, prints its result on stdout and its
// progress on stderr, and returns any error without printing it.

#ifndef DAGGERFLEET_WORKER_CLI_COMMANDS_COMMANDS_H_
#define DAGGERFLEET_WORKER_CLI_COMMANDS_COMMANDS_H_

#include "absl/status/status.h"
#include "daggerfleet/v1/service.pb.h"
#include "daggerfleet/worker/cli/commands/flags.h"

namespace daggerfleet::cli {

// train.cc, dashboard.cc and eval.cc
absl::Status TrainPolicy(const Flags& flags);
absl::Status ServeDashboard(const Flags& flags);
absl::Status EvaluatePolicy(const Flags& flags);

// compare.cc
absl::Status CompareMethods(const Flags& flags);
// Writes the report of a comparison whose runs have already finished.
absl::Status ReportComparison(const Flags& flags);

// runs.cc
absl::Status CreateRun(const Flags& flags);
absl::Status ListRuns(const Flags& flags);
absl::Status ShowRun(const Flags& flags);
absl::Status ControlRun(const Flags& flags, v1::ControlRunRequest::Action action);
absl::Status UpdateRun(const Flags& flags);
absl::Status ForkRun(const Flags& flags);
absl::Status DeleteRun(const Flags& flags);

// episodes.cc
absl::Status ListEpisodes(const Flags& flags);
absl::Status UpdateEpisode(const Flags& flags);

// policies.cc
absl::Status ListPolicies(const Flags& flags);
absl::Status ExportPolicy(const Flags& flags);
absl::Status PromotePolicy(const Flags& flags);

// transfer.cc and retract.cc
absl::Status ImportData(const Flags& flags);
absl::Status ExportData(const Flags& flags);
absl::Status RetractData(const Flags& flags);
absl::Status PurgeData(const Flags& flags);

// store.cc
absl::Status BackUpStore(const Flags& flags);
absl::Status RestoreStore(const Flags& flags);
absl::Status CheckStore(const Flags& flags);
absl::Status RepairStore(const Flags& flags);

// cluster.cc and tokens.cc
absl::Status InitCluster(const Flags& flags);
absl::Status CreateToken(const Flags& flags);
absl::Status ListTokens(const Flags& flags);
absl::Status RevokeToken(const Flags& flags);
absl::Status EnableTokens(const Flags& flags);

// outbox.cc
absl::Status ListOutbox(const Flags& flags);
absl::Status SendOutbox(const Flags& flags);

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_COMMANDS_COMMANDS_H_
