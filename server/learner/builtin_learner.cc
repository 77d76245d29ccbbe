#include "daggerfleet/server/learner/builtin_learner.h"

#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/server/learner/initial_policy.h"
#include "daggerfleet/server/learner/model/torch_runtime.h"
#include "daggerfleet/server/store/keys.h"

namespace daggerfleet {
namespace {

// Versions are compared on few rows, and the newer one was trained on more labels. It therefore
// replaces the best version unless its loss exceeds kLossRatio * best loss + kLossMargin. Only a
// lower loss replaces an uploaded policy, which may be good in states that no label covers.
constexpr double kLossRatio = 1.5;
constexpr double kLossMargin = 0.005;
// Fine-tuning always lowers the loss on a few labels, so that is no evidence of a better policy. On
// fewer labels than this, it replaces an initial policy only if that has a high loss on them.
constexpr int64_t kMinLabelsToReplaceInitialPolicy = 256;
constexpr double kHighLoss = 0.25;

// Every version of the built-in learner has at least one update.
absl::StatusOr<bool> IsUploadedVersion(const Store& store, std::string_view run_id,
                                       int64_t number) {
  bool is_uploaded = false;
  ABSL_RETURN_IF_ERROR(store.ScanRecords<store::VersionRecord>(
      keys::MakeVersionKey(run_id, number), keys::MakeVersionKey(run_id, number + 1),
      [&](const store::VersionRecord& record) {
        is_uploaded = record.version().updates() == 0;
        return absl::OkStatus();
      }));
  return is_uploaded;
}

}  // namespace

BuiltinLearner::BuiltinLearner(const Store& store, store::RunDefinition run, MemoryBudget& budget)
    : store_(store), run_(std::move(run)), budget_(budget), threshold_estimator_(store_, run_) {}

absl::StatusOr<TrainingResult> BuiltinLearner::Train(const TrainingRequest& request,
                                                     const std::stop_token& stop) {
  if (!dataset_) {
    ABSL_RETURN_IF_ERROR(Initialize());
  }
  ABSL_RETURN_IF_ERROR(dataset_->CatchUp(request.snapshot, stop));
  if (ensemble_->label_count() == 0) {
    return absl::OutOfRangeError(
        "no label can be trained on: each is excluded by `sampling`, or is damaged");
  }
  ABSL_RETURN_IF_ERROR(ensemble_->Fit(
      {.sample_count = request.sample_count, .is_final_fit = request.is_final_fit}, stop));
  ABSL_ASSIGN_OR_RETURN(const Policy policy, ensemble_->ExportPolicy(request.version));
  ABSL_ASSIGN_OR_RETURN(const PolicyLosses losses, ensemble_->EvaluatePolicy(policy));

  TrainingResult result{.policy_bytes = policy.bytes(),
                        .action_scale = ensemble_->scaling().action_scale(),
                        .checkpoint = ensemble_->SaveCheckpoint().SerializeAsString()};
  ABSL_ASSIGN_OR_RETURN(result.is_best_candidate, IsBestCandidate(losses, request.best_version));
  latest_policy_ = policy;
  ABSL_RETURN_IF_ERROR(
      threshold_estimator_.EstimateThresholds(request.snapshot, policy, result.record));
  v1::Version& version = *result.record.mutable_version();
  version.set_number(request.version);
  version.set_labels(ensemble_->label_count());
  version.set_updates(ensemble_->step_count());
  version.set_loss(losses.training_loss);
  if (losses.validation_loss) version.set_validation_loss(*losses.validation_loss);
  *version.mutable_heads() = losses.head_metrics;
  return result;
}

absl::Status BuiltinLearner::Initialize() {
  // The run may have been created on a server with a GPU, and its store moved to one without.
  ABSL_RETURN_IF_ERROR(CheckDeviceAvailable(run_.config().device()));
  ensemble_.emplace(run_, &budget_);
  ABSL_ASSIGN_OR_RETURN(std::optional<InitialWeights> weights,
                        ReadStoredInitialWeights(store_, run_));
  if (weights) ensemble_->SetInitialWeights(*std::move(weights));
  dataset_.emplace(store_, run_, std::vector<RowConsumer*>{&*ensemble_});
  absl::Status status = RestoreCheckpoint();
  if (!absl::IsDataLoss(status)) return status;
  LogEvent(kError, "checkpoint_discarded",
           {{"run", run_.config().name()}, {"reason", status.message()}});
  return absl::OkStatus();
}

absl::Status BuiltinLearner::RestoreCheckpoint() {
  ABSL_ASSIGN_OR_RETURN(const auto serialized, store_.Get(keys::MakeCheckpointKey(run_.id())));
  if (!serialized) return absl::OkStatus();
  store::Checkpoint checkpoint;
  if (!checkpoint.ParseFromString(*serialized)) {
    return absl::DataLossError(
        absl::StrFormat("cannot parse the checkpoint of run '%s'", run_.config().name()));
  }
  return ensemble_->RestoreCheckpoint(checkpoint);
}

absl::StatusOr<bool> BuiltinLearner::IsBestCandidate(const PolicyLosses& losses,
                                                     int64_t best_version) {
  if (latest_policy_ && latest_policy_->version() == best_version) best_policy_ = latest_policy_;
  if (!best_policy_ || best_policy_->version() != best_version) {
    auto stored = store_.Get(keys::MakePolicyKey(run_.id(), best_version));
    if (absl::IsDataLoss(stored.status())) return true;
    ABSL_ASSIGN_OR_RETURN(auto file, std::move(stored));
    if (!file) return true;
    ABSL_ASSIGN_OR_RETURN(best_policy_, Policy::FromBytes(*std::move(file)));
  }
  // An old version can fail the divergence check on rows that were collected after it. That is not
  // an error of the run: the new version wins.
  const absl::StatusOr<PolicyLosses> best_losses = ensemble_->EvaluatePolicy(*best_policy_);
  if (!best_losses.ok()) return true;
  const bool lacks_evidence = run_.has_initial_model() &&
                              ensemble_->label_count() < kMinLabelsToReplaceInitialPolicy &&
                              best_losses->comparison_loss() < kHighLoss;
  if (!lacks_evidence && losses.comparison_loss() < best_losses->comparison_loss()) return true;
  // The losses are on a uniform sample, where fitting a few heavily weighted labels does not count.
  if (!ensemble_->has_label_weights() &&
      losses.comparison_loss() > kLossRatio * best_losses->comparison_loss() + kLossMargin) {
    return false;
  }
  ABSL_ASSIGN_OR_RETURN(const bool is_uploaded, IsUploadedVersion(store_, run_.id(), best_version));
  return !is_uploaded;
}

}  // namespace daggerfleet
