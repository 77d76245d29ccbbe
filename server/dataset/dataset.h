// The labels that a run trains on, and their weights.

#ifndef DAGGERFLEET_SERVER_DATASET_DATASET_H_
#define DAGGERFLEET_SERVER_DATASET_DATASET_H_

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "daggerfleet/server/dataset/row_consumer.h"
#include "daggerfleet/server/dataset/sampling_rules.h"
#include "daggerfleet/server/store/stored_dataset.h"

namespace daggerfleet {

// Follows the store's label index, applies `Config.sampling`, and passes the labels to its
// consumers. It reads no batch without a label, decodes only the frames of the labels that it
// passes on, and holds no row data itself.
//
// Labels are delivered in commit order, except that a `sync` run's are in AssignmentOrder within
// each catch-up, and that an episode's earlier labels follow when it starts to match the filter.
//
// Each learner owns an instance, so that it sees exactly the snapshot that it trains on.
// Thread-compatible.
class Dataset {
 public:
  // `store`, `run` and the consumers must outlive the dataset. The consumers must be empty.
  Dataset(const Store& store, const store::RunDefinition& run, std::vector<RowConsumer*> consumers);

  // Advances to `snapshot`, unless it is not newer than the current one. If labels that the
  // consumers hold were removed, it clears the consumers and delivers the remaining labels again.
  // It skips damaged batches. After an error, the next call starts over.
  //
  // NotFound: the run was deleted. Unavailable: the disk or a consumer's scratch file failed.
  // Cancelled: `stop` was requested.
  absl::Status CatchUp(const DatasetSnapshot& snapshot, const std::stop_token& stop = {});

  // The number of labels that the consumers hold. It can be 0 although the run has labels.
  int64_t label_count() const { return std::ssize(labels_); }
  // The current snapshot. Requires a successful CatchUp().
  const StoredDataset& stored() const { return *stored_; }

 private:
  struct LabelledEpisode {
    double weight = 1;  // 0 if it is excluded.
    std::optional<int32_t> first_policy_step;
    bool has_delivered_labels = false;
    // The batches whose labels were skipped while it was excluded.
    std::vector<int64_t> skipped_batches;
  };
  struct DeliveredLabel {
    const LabelledEpisode* episode = nullptr;
    bool is_correction = false;
  };
  using EpisodeSet = absl::flat_hash_set<int64_t>;

  // Whether weights depend on anything but the labels' batches.
  bool uses_episode_records() const { return !rules_.is_empty() || correction_share_ > 0; }

  void Clear();
  // Updates the episodes that have changed since `earlier`. Returns false if delivered labels must
  // be removed. Adds the episodes that are no longer excluded to `included_ids`.
  absl::StatusOr<bool> UpdateEpisodes(const DatasetSnapshot& earlier, EpisodeSet& included_ids);
  absl::Status LoadEpisode(int64_t episode_id, LabelledEpisode& episode);
  absl::StatusOr<LabelledEpisode*> FindOrAddEpisode(int64_t episode_id);

  absl::Status DeliverSkippedLabels(const EpisodeSet& episode_ids, const std::stop_token& stop);
  absl::Status DeliverNewLabels(int64_t first_batch_number, const std::stop_token& stop);
  // Delivers a batch's labels: only those of `episode_ids`, unless it is null.
  absl::Status DeliverBatch(int64_t batch_number, const EpisodeSet* episode_ids,
                            const std::stop_token& stop);
  absl::Status DeliverRows(int64_t batch_number, const v1::Batch& chunk,
                           std::span<const int64_t> rows);
  LabelWeights ComputeWeights() const;

  const Store& store_;
  const store::RunDefinition& run_;
  const std::vector<RowConsumer*> consumers_;
  const SamplingRules rules_;
  const double correction_share_;

  std::optional<StoredDataset> stored_;
  bool is_incomplete_ = false;  // The last CatchUp() failed partway.
  bool has_stale_weights_ = false;
  absl::node_hash_map<int64_t, LabelledEpisode> episodes_;  // Keyed by id.
  std::vector<DeliveredLabel> labels_;                      // Indexed by label index.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_DATASET_H_
