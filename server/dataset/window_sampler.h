// An external learner's view of a dataset: random windows of raw rows.

#ifndef DAGGERFLEET_SERVER_DATASET_WINDOW_SAMPLER_H_
#define DAGGERFLEET_SERVER_DATASET_WINDOW_SAMPLER_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/server/dataset/column_statistics.h"
#include "daggerfleet/server/dataset/dataset.h"
#include "daggerfleet/server/dataset/episode_attribute_cache.h"
#include "daggerfleet/server/dataset/row_buffer.h"
#include "daggerfleet/server/dataset/threshold_estimator.h"
#include "daggerfleet/server/dataset/window_index.h"

namespace daggerfleet {

// Holds the labels that training uses, and the steps in the longest past windows that have been
// requested, within the memory budget. Thread-safe.
class WindowSampler final : private RowConsumer {
 public:
  // `store` and `budget` must outlive the sampler.
  WindowSampler(const Store& store, store::RunDefinition run, MemoryBudget& budget);

  // As Dataset::CatchUp(). The methods below require a successful call.
  // Unavailable: there is no memory or scratch space for the rows.
  absl::Status CatchUp(const DatasetSnapshot& snapshot) ABSL_LOCKS_EXCLUDED(mu_);

  // Samples windows around labels, as v1.SampleRequest specifies, in proportion to the labels'
  // weights. The column `weight` only reports them. Returns an empty batch if the shard has no
  // labels. InvalidArgument: a request field is out of range. Unavailable: the scratch file failed.
  absl::StatusOr<v1::Batch> SampleWindows(const v1::SampleRequest& request)
      ABSL_LOCKS_EXCLUDED(mu_);

  int64_t GetLabelCount() const ABSL_LOCKS_EXCLUDED(mu_);
  // Returns the standard deviation of the labels for each action element. It is 1 for an element
  // that is discrete, constant or never labelled.
  std::vector<double> ComputeActionScale() const ABSL_LOCKS_EXCLUDED(mu_);
  // As ThresholdEstimator::EstimateThresholds(), for the current snapshot.
  absl::Status EstimateThresholds(const Policy& policy, store::VersionRecord& record)
      ABSL_LOCKS_EXCLUDED(mu_, thresholds_mu_);

  const store::RunDefinition& run() const { return run_; }

 private:
  // A column and its location in a stored row.
  struct StoredColumn {
    ColumnSpec spec;
    int64_t offset = 0;
    int64_t size = 0;
  };
  // Equally long windows, concatenated. Where a window lacks a row, `is_valid` is 0, and the
  // nearest row in the direction of the sampled step is repeated.
  struct Windows {
    std::vector<int64_t> positions;
    std::string is_valid;
  };

  // Returns the observation fields, then `label`, `masked`, `control_mode` and `episode`.
  static std::vector<StoredColumn> MakeStoredColumns(const v1::Spaces& spaces);
  std::span<const StoredColumn> observation_columns() const {
    return std::span(columns_).first(run_.spaces().observation_size());
  }
  std::span<const StoredColumn> label_columns() const {
    return std::span(columns_).last(4).first(2);
  }
  std::span<const StoredColumn> step_columns() const { return std::span(columns_).last(2); }

  void ClearRows() override;
  void ConsumeRows(const v1::Batch& batch, std::span<const RowId> ids) override;
  void SetWeights(const LabelWeights& weights) override;
  void StoreRows(const v1::Batch& batch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  // Whether the windows and the shard's weights that `request` needs are loaded.
  bool IsPrepared(const v1::SampleRequest& request) const ABSL_SHARED_LOCKS_REQUIRED(mu_);
  absl::Status PrepareRequest(const v1::SampleRequest& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::StatusOr<v1::Batch> SamplePrepared(const v1::SampleRequest& request, int64_t row_count)
      ABSL_SHARED_LOCKS_REQUIRED(mu_);
  // Returns none if the request's shard is empty.
  std::vector<int64_t> SampleLabelIndices(const v1::SampleRequest& request, int64_t count) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);

  // Each returns a window of `length` steps for each anchor, in time order. A past window ends at
  // its anchor. A future window starts at it, and has only labels.
  Windows MakePastWindows(std::span<const int64_t> anchors, int64_t length) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);
  Windows MakeFutureWindows(std::span<const int64_t> anchors, int64_t length) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);
  // Appends `columns` of the rows at `positions` to `batch`, with a time axis if `window_length` is
  // positive.
  void GatherColumns(std::span<const StoredColumn> columns, std::span<const int64_t> positions,
                     int window_length, v1::Batch& batch) const ABSL_SHARED_LOCKS_REQUIRED(mu_);

  const store::RunDefinition run_;
  const std::vector<StoredColumn> columns_;
  EpisodeAttributeCache attributes_;

  absl::Mutex thresholds_mu_ ABSL_ACQUIRED_BEFORE(mu_);
  ThresholdEstimator thresholds_ ABSL_GUARDED_BY(thresholds_mu_);

  mutable absl::Mutex mu_;
  RowBuffer rows_ ABSL_GUARDED_BY(mu_);  // Indexed by the positions of `windows_`.
  WindowIndex windows_ ABSL_GUARDED_BY(mu_);
  DatasetSnapshot linked_snapshot_ ABSL_GUARDED_BY(mu_);  // Of the links in `windows_`.
  LabelWeights weights_ ABSL_GUARDED_BY(mu_);
  // Keyed by shard, for the most recently requested number of shards.
  absl::flat_hash_map<int, LabelWeights> shard_weights_ ABSL_GUARDED_BY(mu_);
  int shard_count_ ABSL_GUARDED_BY(mu_) = 1;
  ColumnStatistics label_statistics_ ABSL_GUARDED_BY(mu_);
  Dataset dataset_ ABSL_GUARDED_BY(mu_);
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_WINDOW_SAMPLER_H_
