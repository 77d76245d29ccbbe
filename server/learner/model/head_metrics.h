// Computes explained variance, RMSE, accuracy and F1 for each element of a policy's action.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HEAD_METRICS_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HEAD_METRICS_H_

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/server/learner/model/heads/metric_spec.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Accumulates the metrics that the run's head defines, for the first 64 action elements. It works
// for any policy of the run, including an imported one. Errors are measured against the labels as
// given, even if they are outside the action's bounds. Not thread-safe.
class HeadMetrics {
 public:
  // `run` must outlive this object.
  explicit HeadMetrics(const store::RunDefinition& run);

  // `actions` and `labels` hold the same number of rows of the action field. `masked` is empty, or
  // has one byte for each element, which is nonzero if the element has no label.
  void AddRows(std::string_view actions, std::string_view labels, std::string_view masked);
  // Runs `policy` on the labelled rows of `batch`, and adds them.
  // InvalidArgument: `batch` does not match the run's spaces.
  absl::Status AddBatch(const Policy& policy, v1::Batch batch);

  // Returns one entry for each action element.
  google::protobuf::RepeatedPtrField<v1::Head> Summarize() const;

 private:
  // Welford's running mean and sum of squared deviations.
  struct Moments {
    // `count` includes `value`.
    void Add(double value, double count);

    double mean = 0;
    double squared_deviations = 0;
  };
  struct ClassCounts {
    double predicted = 0;
    double labelled = 0;
    double correct = 0;
  };
  struct ElementMetrics {
    void AddError(double action, double label);
    void AddClasses(double action, double label);
    v1::Head Summarize() const;

    MetricSpec spec;
    double row_count = 0;
    Moments labels;
    Moments errors;
    std::map<int64_t, ClassCounts> classes;
  };

  const store::RunDefinition& run_;
  std::vector<ElementMetrics> elements_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HEAD_METRICS_H_
