// Estimates the doubt thresholds of a policy version from a dataset.

#ifndef DAGGERFLEET_SERVER_DATASET_THRESHOLD_ESTIMATOR_H_
#define DAGGERFLEET_SERVER_DATASET_THRESHOLD_ESTIMATOR_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/server/dataset/batch_reading.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// HG-DAgger's threshold (Kelly et al., 2019): the mean doubt over the last quarter of
// `takeover_doubts`. Earlier takeovers describe outdated policy versions. Returns nullopt if there
// are fewer than 4.
std::optional<double> ComputeTakeoverThreshold(std::span<const float> takeover_doubts);

// Returns the doubt that `fraction` of the steps reach. `quantiles[i]` is that doubt for the
// fraction 2^(-i/2), and smaller fractions are extrapolated. Returns 0 if `quantiles` is empty.
double InterpolateQuantile(std::span<const float> quantiles, double fraction);

// Uses the doubt at each takeover, which is a step of the expert that directly follows a step of
// the policy, and a bounded number of the newest observations. It holds no rows. Thread-compatible.
class ThresholdEstimator {
 public:
  // `store` and `run` must outlive the estimator.
  ThresholdEstimator(const Store& store, const store::RunDefinition& run)
      : store_(store), run_(run) {}

  // Sets `record.version.thresholds` and `record.doubt_quantiles` for a new version. Snapshots must
  // not go back in time. Returns the error of Policy::Run() or of the store, if any.
  absl::Status EstimateThresholds(const DatasetSnapshot& snapshot, const Policy& policy,
                                  store::VersionRecord& record);

  // Returns the doubts at the visible takeovers, in order. The span is valid until the next call.
  absl::StatusOr<std::span<const float>> ReadTakeoverDoubts(const StoredDataset& dataset);

 private:
  struct RecentBatch {
    StoredBatch batch;
    std::vector<int64_t> rows;
  };

  // Returns the newest visible rows, oldest first, without their frames.
  absl::StatusOr<std::deque<RecentBatch>> FindRecentRows(const StoredDataset& dataset);
  // Returns the doubts of `policy` on the newest rows.
  absl::StatusOr<std::vector<float>> ComputeRecentDoubts(const StoredDataset& dataset,
                                                         const Policy& policy);

  const Store& store_;
  const store::RunDefinition& run_;
  AssignmentOrder assignment_order_;   // Only with `sync`.
  DatasetSnapshot takeover_snapshot_;  // What `takeover_doubts_` covers.
  std::vector<float> takeover_doubts_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_THRESHOLD_ESTIMATOR_H_
