#include "daggerfleet/server/learner/external_learner.h"

#include <cmath>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/learner/model/head_metrics.h"
#include "daggerfleet/server/onnx/import.h"
#include "daggerfleet/server/registry/loss.h"

namespace daggerfleet {

namespace {

constexpr int kSampleRows = 1024;
// Without labels, this many neutral observations check that the model accepts a batch.
constexpr int64_t kPlaceholderRows = 3;

// Runs `policy` on the observations of `sample`, and returns its outputs if they are valid.
absl::StatusOr<BatchDecisions> ValidatePolicy(const Policy& policy, const v1::Spaces& spaces,
                                              const v1::Batch& sample) {
  const int64_t row_count = sample.rows() > 0 ? sample.rows() : kPlaceholderRows;
  std::vector<std::string> observations;
  for (const v1::Field& field : spaces.observation()) {
    std::string& column = observations.emplace_back(GetColumnBytes(sample, GetColumnName(field)));
    while (std::ssize(column) < row_count * GetRowSize(field)) {
      column += MakeNeutralValue(field).bytes();
    }
  }
  // Workers run a policy both on single rows and on batches.
  absl::StatusOr<BatchDecisions> decisions = policy.Run(observations, 1);
  if (decisions.ok()) decisions = policy.Run(observations, row_count);
  if (!decisions.ok()) {
    return InvalidArgument("model: it does not fit the run, whose action has the shape %s: %s",
                           FormatShape(spaces.action().shape()), decisions.status().message());
  }
  ABSL_RETURN_IF_ERROR(
      PrefixError("model", CheckRows("action", spaces.action(), decisions->actions)));
  ABSL_RETURN_IF_ERROR(PrefixError(
      "model", CheckRows("doubt", Box({}, 0, INFINITY), AsBytes<float>(decisions->doubts))));
  return decisions;
}

// Sets the loss and the head metrics of `version` from its `actions` for the rows of `sample`.
void MeasureLoss(const store::RunDefinition& run, const v1::Batch& sample, std::string_view actions,
                 std::span<const double> action_scale, v1::Version& version) {
  const std::string_view labels = GetColumnBytes(sample, "label");
  const std::string_view masked = GetColumnBytes(sample, "masked");
  store::ErrorSums errors;
  AccumulateErrors(run.spaces().action(), actions, labels, masked, errors);
  version.set_loss(ComputeMeanLoss(errors, action_scale).value_or(0));
  HeadMetrics metrics(run);
  metrics.AddRows(actions, labels, masked);
  *version.mutable_heads() = metrics.Summarize();
}

}  // namespace

absl::StatusOr<TrainingResult> ExternalLearner::Train(const TrainingRequest& request,
                                                      const std::stop_token& /*stop*/) {
  ABSL_ASSIGN_OR_RETURN(const auto sampler, datasets_.GetWindowSampler(run_, request.snapshot));
  ABSL_ASSIGN_OR_RETURN(const Policy policy,
                        ImportOnnxModel(run_, request.version, std::move(model_bytes_)));
  v1::SampleRequest sample_request;
  sample_request.set_rows(kSampleRows);
  ABSL_ASSIGN_OR_RETURN(const v1::Batch sample, sampler->SampleWindows(sample_request));
  ABSL_ASSIGN_OR_RETURN(const BatchDecisions decisions,
                        ValidatePolicy(policy, run_.spaces(), sample));

  const std::vector<double> action_scale = sampler->ComputeActionScale();
  TrainingResult result{.policy_bytes = policy.bytes(), .is_best_candidate = true};
  result.action_scale.Assign(action_scale.begin(), action_scale.end());
  v1::Version& version = *result.record.mutable_version();
  version.set_number(request.version);
  version.set_labels(sampler->GetLabelCount());
  if (sample.rows() > 0) MeasureLoss(run_, sample, decisions.actions, action_scale, version);
  ABSL_RETURN_IF_ERROR(sampler->EstimateThresholds(policy, result.record));
  return result;
}

}  // namespace daggerfleet
