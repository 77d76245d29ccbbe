#include "daggerfleet/server/learner/initial_policy.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"

namespace daggerfleet {

absl::StatusOr<std::optional<InitialWeights>> ReadStoredInitialWeights(
    const Store& store, const store::RunDefinition& run) {
  if (!run.has_initial_model()) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const ModelSpec initial_model,
                        MakeModelSpec(run.initial_model(), run.spaces()));
  ABSL_ASSIGN_OR_RETURN(const ModelSpec model, MakeModelSpec(run.config().model(), run.spaces()));
  if (!HaveSameArchitecture(initial_model, model)) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const auto file, store.Get(MakeInitialPolicyKey(run.id())));
  if (!file) {
    return absl::DataLossError(
        absl::StrFormat("the initial policy of run '%s' is missing", run.config().name()));
  }
  ABSL_ASSIGN_OR_RETURN(const auto graph, ExportedGraph::Parse(*file));
  return ReadInitialWeights(*graph, initial_model);
}

}  // namespace daggerfleet
