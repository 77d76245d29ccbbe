// Connects a run to its learner, and publishes the versions that the learner produces.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_TRAINING_CONTROLLER_H_
#define DAGGERFLEET_SERVER_COORDINATOR_TRAINING_CONTROLLER_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daggerfleet/server/coordinator/run_context.h"
#include "daggerfleet/server/coordinator/training_memory.h"
#include "daggerfleet/server/learner/learner.h"
#include "daggerfleet/server/learner/trainer_thread.h"

namespace daggerfleet {

// What the runs of a server share. It must outlive them.
struct RunDependencies {
  // Creates the built-in learner of a run. It is called on a trainer thread.
  std::function<std::unique_ptr<Learner>(const store::RunDefinition&)> create_learner;
  // Asks the commit loop to advance the runs. It is called on a trainer thread.
  std::function<void()> wake_commit_loop;
  ThreadReaper& reaper;
  // Not null. RPC threads use it too.
  std::shared_ptr<TrainingMemory> training_memory = std::make_shared<TrainingMemory>();
};

// There is one implementation for the built-in learner and one for `learner: external`, where the
// server never trains. Not thread-safe. No method waits for a trainer thread.
class TrainingController {
 public:
  // Returns the implementation for the run's `learner.engine`. With `is_reproducible`, the built-in
  // learner is checkpointed with every version, and accepts an uploaded version only before its
  // first round. `run` and `dependencies` must outlive the result.
  static std::unique_ptr<TrainingController> Create(RunContext& run,
                                                    const RunDependencies& dependencies,
                                                    bool is_reproducible, absl::Time now);
  virtual ~TrainingController() = default;

  // Starts to train the next version once `group` is committed. is_training() must be false. It
  // does nothing if the learner is external, or while training is postponed after a disk error.
  // If other runs hold the memory, it sets the run's `waiting_reason`, and the run keeps its turn
  // while it is called in each group. If the learner can never fit, the run fails.
  virtual void StartTraining(CommitGroup& group, int64_t sample_count, bool is_final_fit) = 0;
  // If training has completed, publishes its version or handles its error. Between fits, it
  // releases the learner if other runs are waiting for memory.
  virtual void PollTraining(CommitGroup& group) = 0;
  virtual bool is_training() const = 0;

  // FailedPrecondition: the run trains its own versions, and no longer accepts an initial policy.
  // Aborted: `version` is not the next version number.
  absl::Status CheckAcceptsUpload(int64_t version) const;
  // Publishes the result of an ExternalLearner, or returns the error of CheckAcceptsUpload().
  absl::StatusOr<v1::Version> PublishUploadedVersion(CommitGroup& group, TrainingResult result);

  // Call it when labels are added or removed.
  void HandleLabelChange(absl::Time now);
  // Whether labels were added or removed since training last started.
  bool has_label_changes() const { return has_label_changes_; }
  absl::Time last_publish_time() const { return last_publish_time_; }

  // Abandons training in progress, and forgets the weights and everything measured with them.
  void ResetTraining(CommitGroup& group);
  // Frees the learner, its thread and its memory, and abandons training in progress.
  virtual void ReleaseLearner() = 0;
  // Writes the newest checkpoint, unless the store already has it.
  virtual void SaveCheckpoint(CommitGroup& group) = 0;

 protected:
  TrainingController(RunContext& run, absl::Time now) : run_(run), last_publish_time_(now) {}

  // The one path by which a version reaches the registry.
  void PublishVersion(CommitGroup& group, TrainingResult result);
  // Records that the newest version was trained on `label_count` labels.
  void SetTrainedLabels(int64_t label_count);

  RunContext& run_;
  bool has_label_changes_ = false;

 private:
  virtual absl::Status CheckLearnerAcceptsUploads() const = 0;
  virtual void OnVersionUploaded(const v1::Version& version, absl::Time now) = 0;
  virtual void OnLabelsChanged(absl::Time now) = 0;
  virtual void DiscardWeights(CommitGroup& group) = 0;

  absl::Time last_publish_time_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_TRAINING_CONTROLLER_H_
