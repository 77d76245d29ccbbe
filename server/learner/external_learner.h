// Turns a model that was trained outside the server into a policy version.

#ifndef DAGGERFLEET_SERVER_LEARNER_EXTERNAL_LEARNER_H_
#define DAGGERFLEET_SERVER_LEARNER_EXTERNAL_LEARNER_H_

#include <stop_token>
#include <string>
#include <utility>

#include "daggerfleet/server/dataset/dataset_cache.h"
#include "daggerfleet/server/learner/learner.h"

namespace daggerfleet {

// Represents one uploaded model: a version of a run with `learner: external`, or the initial policy
// of another run.
class ExternalLearner final : public Learner {
 public:
  // `model_bytes` is an ONNX file, as ImportOnnxModel() specifies. `datasets` must outlive the
  // learner.
  ExternalLearner(DatasetCache& datasets, store::RunDefinition run, std::string model_bytes)
      : datasets_(datasets), run_(std::move(run)), model_bytes_(std::move(model_bytes)) {}

  // Imports the model as `request.version`, and measures its loss and thresholds on a sample of the
  // dataset. It uses only `request.snapshot` and `request.version`, and cannot be cancelled. The
  // result is always a candidate for `best`, and has no checkpoint. Call it only once.
  // InvalidArgument: the model does not match the run's spaces, fails to run, or returns a value
  // that is not finite.
  absl::StatusOr<TrainingResult> Train(const TrainingRequest& request,
                                       const std::stop_token& stop) override;

 private:
  DatasetCache& datasets_;
  const store::RunDefinition run_;
  std::string model_bytes_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_EXTERNAL_LEARNER_H_
