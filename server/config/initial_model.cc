#include "daggerfleet/server/config/initial_model.h"

#include <string>
#include <utility>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/config/config_queries.h"
#include "daggerfleet/server/config/run_definition.h"
#include "daggerfleet/server/config/validation.h"
#include "daggerfleet/server/learner/model/initial_weights.h"
#include "daggerfleet/server/learner/model/model_inference.h"
#include "google/protobuf/util/json_util.h"

namespace daggerfleet {
namespace {

using Model = v1::Config::Model;

std::string FormatModel(const Model& model) {
  std::string json;
  CHECK_OK(google::protobuf::util::MessageToJsonString(model, &json));
  return json;
}

bool CanLoadWeights(const ModelSpec& file_model, const store::RunDefinition& run) {
  const ModelSpec model = MakeModelSpec(run.config().model(), run.spaces()).value();
  return model.member_count == file_model.member_count && HaveSameArchitecture(model, file_model);
}

}  // namespace

absl::StatusOr<store::RunDefinition> AdoptInitialModel(store::RunDefinition run,
                                                       std::string_view file) {
  if (IsExternal(run.config())) {
    return InvalidArgument("requires the built-in learner, but run '%s' has `learner: external`",
                           run.config().name());
  }
  ABSL_ASSIGN_OR_RETURN(const auto graph, ExportedGraph::Parse(file));
  ABSL_RETURN_IF_ERROR(CheckSameSpaces(run.spaces(), graph->spaces,
                                       absl::StrFormat("run '%s'", run.config().name())));
  const Model model = graph->model ? *graph->model : InferModelFromGraph(*graph);
  ABSL_RETURN_IF_ERROR(CheckModelRanges(model));
  ABSL_ASSIGN_OR_RETURN(const ModelSpec spec, MakeModelSpec(model, run.spaces()));
  ABSL_RETURN_IF_ERROR(ReadInitialWeights(*graph, spec).status());

  // An inferred model lacks the settings that affect only training, which the run's own may have.
  const bool keeps_run_model = !graph->model && CanLoadWeights(spec, run);
  *run.mutable_initial_model() = keeps_run_model ? run.config().model() : model;
  ABSL_ASSIGN_OR_RETURN(run, ResolveDefinition(std::move(run)));
  if (!CanLoadWeights(spec, run)) {
    return InvalidArgument(
        "the file has the model %s, but run '%s' has the model %s; omit `model` to use the file's",
        FormatModel(model), run.config().name(), FormatModel(run.config().model()));
  }
  return run;
}

}  // namespace daggerfleet
