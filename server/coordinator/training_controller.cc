#include "daggerfleet/server/coordinator/training_controller.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/server/config/config_queries.h"
#include "daggerfleet/server/store/keys.h"

namespace daggerfleet {

namespace {

constexpr absl::Duration kCheckpointInterval = absl::Seconds(5);
constexpr absl::Duration kDiskErrorBackoff = absl::Seconds(5);
constexpr absl::Duration kNoLabelsBackoff = absl::Seconds(1);
// While other runs wait for memory, a learner keeps it for this long, and until its fit ends.
constexpr absl::Duration kMemoryTimeSlice = absl::Seconds(5);

// Runs the built-in learner on a trainer thread.
class BuiltinTrainingController final : public TrainingController {
 public:
  BuiltinTrainingController(RunContext& run, const RunDependencies& dependencies,
                            bool is_reproducible, absl::Time now)
      : TrainingController(run, now),
        dependencies_(dependencies),
        is_reproducible_(is_reproducible),
        last_checkpoint_time_(now) {}

  void StartTraining(CommitGroup& group, int64_t sample_count, bool is_final_fit) override {
    if (group.now < next_attempt_time_) return;
    if (!trainer_ && !TryStartLearner(group.now)) return;
    is_training_ = true;
    requested_label_count_ = run_.status().labels();
    is_final_fit_ = is_final_fit;
    has_label_changes_ = false;
    run_.mutable_state().set_trained_batch_count(run_.state().batch_count());
    TrainingRequest request{.snapshot = MakeDatasetSnapshot(run_.state()),
                            .version = run_.status().versions() + 1,
                            .best_version = run_.status().best(),
                            .sample_count = sample_count,
                            .is_final_fit = is_final_fit};
    // The learner reads the store, so it must not start before this group's changes are there.
    group.RunAfterCommit([this, request = std::move(request)] mutable {
      if (trainer_) trainer_->StartTraining(std::move(request));
    });
  }

  void PollTraining(CommitGroup& group) override {
    if (!trainer_) {
      // A run that no longer asks to train, such as a paused one, leaves the queue.
      if (!std::exchange(is_waiting_for_memory_, false)) ReleaseLearner();
      return;
    }
    if (std::optional<absl::StatusOr<TrainingResult>> result = trainer_->TakeResult()) {
      is_training_ = false;
      if (result->ok()) {
        HandleResult(group, **std::move(result));
      } else {
        HandleError(group, result->status());
      }
    }
    if (!is_training_ && group.now - learner_start_time_ >= kMemoryTimeSlice &&
        dependencies_.training_memory->HasWaitingRequest()) {
      SaveCheckpoint(group);
      ReleaseLearner();
    }
  }

  bool is_training() const override { return is_training_; }

  void ReleaseLearner() override {
    is_training_ = false;
    trainer_.reset();
    reservation_.reset();
    run_.mutable_status().clear_waiting_reason();
  }

  void SaveCheckpoint(CommitGroup& group) override {
    if (!unsaved_checkpoint_) return;
    group.transaction.Put(keys::MakeCheckpointKey(run_.id()), *std::move(unsaved_checkpoint_));
    unsaved_checkpoint_.reset();
    last_checkpoint_time_ = group.now;
  }

 private:
  // Creates the trainer thread if the learner's memory is granted.
  bool TryStartLearner(absl::Time now) {
    TrainingMemory& memory = *dependencies_.training_memory;
    if (!reservation_) {
      const absl::StatusOr<LearnerAllocation> allocation = memory.PlanLearner(run_.definition());
      if (!allocation.ok()) {
        run_.ApplyEvent(lifecycle::TrainingFailed{std::string(allocation.status().message())}, now);
        return false;
      }
      reservation_.emplace(memory, run_.config().name(), allocation->bytes);
      max_threads_ = allocation->max_threads;
    }
    const absl::Status admission = reservation_->TryAcquire();
    run_.mutable_status().set_waiting_reason(admission.message());
    is_waiting_for_memory_ = !admission.ok();
    if (is_waiting_for_memory_) return false;
    store::RunDefinition definition = run_.definition();
    if (max_threads_ > 0) definition.mutable_config()->mutable_learner()->set_threads(max_threads_);
    trainer_.emplace(std::bind_front(dependencies_.create_learner, std::move(definition)),
                     dependencies_.wake_commit_loop, dependencies_.reaper);
    learner_start_time_ = now;
    return true;
  }

  void HandleResult(CommitGroup& group, TrainingResult result) {
    const v1::Version& version = result.record.version();
    run_.mutable_status().clear_waiting_reason();
    // The version's own count omits the labels that `sampling` excludes.
    SetTrainedLabels(requested_label_count_);
    run_.mutable_state().set_trained_samples(version.updates() *
                                             run_.config().learner().batch_size());
    run_.mutable_state().set_consolidated(is_final_fit_ && !has_label_changes_);
    unsaved_checkpoint_ = std::move(result.checkpoint);
    PublishVersion(group, std::move(result));
    // To repeat exactly across a crash, a run must commit each version with its checkpoint.
    if (is_final_fit_ || is_reproducible_ ||
        group.now - last_checkpoint_time_ > kCheckpointInterval) {
      SaveCheckpoint(group);
    }
  }

  void HandleError(CommitGroup& group, const absl::Status& error) {
    // Collection continues, because a later label may be usable. The final fit has no later labels.
    if (absl::IsOutOfRange(error) && !is_final_fit_) {
      SetTrainedLabels(requested_label_count_);
      run_.mutable_status().set_waiting_reason(error.message());
      if (!is_reproducible_) next_attempt_time_ = group.now + kNoLabelsBackoff;
      return;
    }
    ReleaseLearner();
    SaveCheckpoint(group);
    if (absl::IsUnavailable(error)) {
      LogEvent(kError, "training_postponed",
               {{"run", run_.config().name()}, {"reason", error.message()}});
      next_attempt_time_ = group.now + kDiskErrorBackoff;
    } else {
      run_.ApplyEvent(lifecycle::TrainingFailed{std::string(error.message())}, group.now);
    }
  }

  absl::Status CheckLearnerAcceptsUploads() const override {
    const bool has_started_round = is_reproducible_ && run_.state().last_assignment_id() > 0;
    if (!is_training_ && run_.state().trained_labels() == 0 && !has_started_round) {
      return absl::OkStatus();
    }
    return absl::FailedPreconditionError(absl::StrFormat(
        "run '%s' uses the built-in learner, so it accepts an uploaded policy only before training "
        "has started, or with `sync` before the first round; to use your own trainer, create a run "
        "with "
        "`learner: external`",
        run_.config().name()));
  }

  // The upload is only an initial policy: the learner must still train on every label.
  void OnVersionUploaded(const v1::Version& /*version*/, absl::Time /*now*/) override {}

  // Labels that arrive after the final fit must still reach the policy.
  void OnLabelsChanged(absl::Time now) override {
    run_.ApplyEvent(lifecycle::RetrainingRequired{}, now);
  }

  void DiscardWeights(CommitGroup& group) override {
    ReleaseLearner();
    unsaved_checkpoint_.reset();
    group.transaction.Erase(keys::MakeCheckpointKey(run_.id()));
  }

  const RunDependencies& dependencies_;
  const bool is_reproducible_;
  // It is granted if `trainer_` is set, and otherwise in the queue.
  std::optional<TrainingMemory::Reservation> reservation_;
  int32_t max_threads_ = 0;             // As in LearnerAllocation.
  bool is_waiting_for_memory_ = false;  // StartTraining() has had to wait since PollTraining().
  std::optional<TrainerThread> trainer_;
  absl::Time learner_start_time_;
  int64_t requested_label_count_ = 0;  // The run's label count at the last request.
  bool is_training_ = false;
  bool is_final_fit_ = false;  // Of the last request.
  std::optional<std::string> unsaved_checkpoint_;
  absl::Time last_checkpoint_time_;
  absl::Time next_attempt_time_ = absl::InfinitePast();
};

// For `learner: external`. Another process decides when to train, and uploads every version.
class ExternalTrainingController final : public TrainingController {
 public:
  ExternalTrainingController(RunContext& run, absl::Time now) : TrainingController(run, now) {}

  void StartTraining(CommitGroup& /*group*/, int64_t /*sample_count*/,
                     bool /*is_final_fit*/) override {}
  void PollTraining(CommitGroup& /*group*/) override {}
  bool is_training() const override { return false; }
  void ReleaseLearner() override {}
  void SaveCheckpoint(CommitGroup& /*group*/) override {}

 private:
  absl::Status CheckLearnerAcceptsUploads() const override { return absl::OkStatus(); }

  void OnVersionUploaded(const v1::Version& version, absl::Time now) override {
    // A version's count omits the labels that `sampling` excludes or that are damaged.
    const bool omits_labels = run_.config().sampling().has_episodes() ||
                              !run_.config().sampling().weights().empty() ||
                              run_.status().damaged_batches() > 0;
    SetTrainedLabels(omits_labels ? run_.status().labels() : version.labels());
    run_.mutable_state().set_trained_batch_count(run_.state().batch_count());
    run_.mutable_state().set_consolidated(run_.phase() != v1::RunStatus::COLLECTING ||
                                          version.labels() == run_.status().labels());
    run_.ApplyEvent(lifecycle::ExternalVersionPublished{}, now);
  }

  // A finished run stays finished: its learner may have exited, and the run would wait forever.
  void OnLabelsChanged(absl::Time /*now*/) override {}
  void DiscardWeights(CommitGroup& /*group*/) override {}
};

}  // namespace

std::unique_ptr<TrainingController> TrainingController::Create(RunContext& run,
                                                               const RunDependencies& dependencies,
                                                               bool is_reproducible,
                                                               absl::Time now) {
  if (IsExternal(run.config())) {
    return std::make_unique<ExternalTrainingController>(run, now);
  }
  return std::make_unique<BuiltinTrainingController>(run, dependencies, is_reproducible, now);
}

absl::Status TrainingController::CheckAcceptsUpload(int64_t version) const {
  ABSL_RETURN_IF_ERROR(CheckLearnerAcceptsUploads());
  if (version == run_.status().versions() + 1) return absl::OkStatus();
  return absl::AbortedError(absl::StrFormat(
      "another version %d was published while this policy was being validated; try again",
      version));
}

absl::StatusOr<v1::Version> TrainingController::PublishUploadedVersion(CommitGroup& group,
                                                                       TrainingResult result) {
  const int64_t number = result.record.version().number();
  ABSL_RETURN_IF_ERROR(CheckAcceptsUpload(number));
  if (run_.status().labels() == 0) {
    run_.mutable_state().set_has_initial_policy(true);
    run_.mutable_state().set_initial_version(number);
  }
  OnVersionUploaded(result.record.version(), group.now);
  PublishVersion(group, std::move(result));
  return run_.GetRegistry(group).DescribeVersion(number);
}

void TrainingController::HandleLabelChange(absl::Time now) {
  has_label_changes_ = true;
  run_.mutable_state().set_consolidated(false);
  OnLabelsChanged(now);
}

void TrainingController::ResetTraining(CommitGroup& group) {
  DiscardWeights(group);
  run_.mutable_state().set_trained_labels(0);
  run_.mutable_state().set_trained_samples(0);
  run_.mutable_state().set_trained_batch_count(0);
  run_.mutable_state().clear_on_policy_errors();
  run_.mutable_status().clear_regret();
}

void TrainingController::PublishVersion(CommitGroup& group, TrainingResult result) {
  *run_.mutable_state().mutable_action_scale() = std::move(result.action_scale);
  result.record.mutable_version()->set_seconds(run_.elapsed_seconds());
  if (result.staged_policy != nullptr) {
    group.transaction.PutStagedBlob(
        keys::MakePolicyKey(run_.id(), result.record.version().number()),
        std::move(result.staged_policy));
  }
  run_.GetRegistry(group).PublishVersion(std::move(result.record), std::move(result.policy_bytes),
                                         result.is_best_candidate);
  last_publish_time_ = group.now;
}

void TrainingController::SetTrainedLabels(int64_t label_count) {
  // Episodes may have been discarded while an uploaded version was being validated.
  run_.mutable_state().set_trained_labels(std::min(label_count, run_.status().labels()));
}

}  // namespace daggerfleet
