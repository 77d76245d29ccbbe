// The interface through which a run obtains policy versions.

#ifndef DAGGERFLEET_SERVER_LEARNER_LEARNER_H_
#define DAGGERFLEET_SERVER_LEARNER_LEARNER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "daggerfleet/server/store/batches.h"
#include "daggerfleet/server/store/store.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Asks a learner for one policy version.
struct TrainingRequest {
  // The data to use. The snapshots that one learner receives never go back in time.
  DatasetSnapshot snapshot;
  // The number of the new version, which is embedded in its policy file.
  int64_t version = 0;
  // The target of the alias `best`, to compare the new version with. 0 if there is none.
  int64_t best_version = 0;
  // The number of samples that each ensemble member draws. Each new label is sampled
  // `learner.samples_per_label` times on average even if this is lower.
  int64_t sample_count = 0;
  // The run's final fit: it includes the held-out episodes, and its learning rate decays to 0.
  bool is_final_fit = false;
};

// A policy version that is ready to publish. The large values are already serialized, so that the
// commit thread only has to move them into its transaction.
struct TrainingResult {
  // The version's number, label and update counts, losses, head metrics, thresholds and doubt
  // quantiles.
  store::VersionRecord record;
  // The ONNX policy file. The caller may replace a large one with `staged_policy`.
  std::string policy_bytes;
  std::shared_ptr<const StagedBlob> staged_policy;
  // The unit of each action element in the losses of `record`.
  google::protobuf::RepeatedField<double> action_scale;
  // Whether the version's loss is low enough to replace `best_version`, unless that version was
  // selected by its return.
  bool is_best_candidate = false;
  // A serialized store::Checkpoint from which training resumes after this version. Absent if the
  // learner keeps no state on the server.
  std::optional<std::string> checkpoint;
};

// Produces the policy versions of one run. There are two implementations:
//
//  * BuiltinLearner trains in this process, on a TrainerThread. Its constructor takes the store,
//    the run's definition and the server's MemoryBudget. Its first Train() call restores the run's
//    stored checkpoint.
//  * ExternalLearner imports and validates a model that was trained elsewhere.
//
// A learner may read the store but never writes to it: only the run publishes a result. A run can
// therefore abandon a learner without waiting for it. A learner is not thread-safe.
class Learner {
 public:
  virtual ~Learner() = default;

  // Brings the learner's data up to `request.snapshot`, and returns version `request.version`.
  // After any error but OutOfRange the learner must be destroyed. Exceptions from libraries may
  // pass through.
  //
  // Cancelled: `stop` was requested.
  // OutOfRange: the snapshot has no label to train on.
  // Unavailable: the disk failed, so a new learner may succeed later.
  // Any other error, such as Internal for diverged training, is permanent.
  virtual absl::StatusOr<TrainingResult> Train(const TrainingRequest& request,
                                               const std::stop_token& stop) = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_LEARNER_H_
