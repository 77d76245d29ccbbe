// The built-in learner's view of a dataset: its labelled rows, encoded for a model.

#ifndef DAGGERFLEET_SERVER_DATASET_MINIBATCH_SAMPLER_H_
#define DAGGERFLEET_SERVER_DATASET_MINIBATCH_SAMPLER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/dataset/augmentation.h"
#include "daggerfleet/server/dataset/encoding_spec.h"
#include "daggerfleet/server/dataset/normalization.h"
#include "daggerfleet/server/dataset/reservoir_sample.h"
#include "daggerfleet/server/dataset/row_buffer.h"
#include "daggerfleet/server/dataset/row_consumer.h"
#include "daggerfleet/server/dataset/row_encoder.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// How often each ensemble member's bootstrap sample contains a row.
enum class Bootstrap : uint8_t {
  // Once. For a model with a single member.
  kNone,
  // Once or twice. Omitting rows wastes labels, and networks already differ by their seeds.
  kOneOrTwo,
  // Poisson(1) times, at most 5, as in the classic bootstrap. For linear models, which have a
  // unique optimum and can differ only by their data.
  kPoisson,
};

struct SamplingOptions {
  Bootstrap bootstrap = Bootstrap::kNone;
  // Whether to exclude some episodes from minibatches, to measure a validation loss. Must be false
  // for a trainer that reads every row with ReadUnnormalizedRow().
  bool hold_out_episodes = true;
};

// Rows are addressed by label index: 0 for the first labelled row that was added, and so on.
// Results depend only on the run's seed and on the order of the rows.
//
// Thread-compatible: const methods may be called concurrently. Methods that add or read rows throw
// std::system_error if the scratch file fails.
class MinibatchSampler final : public RowConsumer {
 public:
  // `run` and `budget` must outlive the sampler. If `budget` is null, all rows stay in memory.
  MinibatchSampler(const store::RunDefinition& run, EncodingSpec encoding, SamplingOptions options,
                   MemoryBudget* budget);

  // Returns an upper bound of the memory that a sampler uses outside its MemoryBudget.
  static int64_t EstimateBytes(const v1::Spaces& spaces, const EncodingSpec& encoding);

  void ClearRows() override;
  void ConsumeRows(const v1::Batch& batch, std::span<const RowId> /*ids*/) override {
    AddBatch(batch);
  }
  void SetWeights(const LabelWeights& weights) override { weights_ = weights; }
  // Encodes and stores the labelled rows of a valid batch.
  void AddBatch(const v1::Batch& batch);
  // Makes the rows that were held out so far available for training, for the final fit.
  void ReleaseHeldOutRows();

  // Fits the scaling to all rows, applies it to later minibatches, and returns it. Requires
  // label_count() > 0. Must be called before rows are read, and again after rows are added.
  // `initial` is as in FitNormalization().
  store::Scaling UpdateScaling(const InitialNormalization* initial = nullptr);

  // Fills `minibatch` with augmented rows from the bootstrap sample of `member`, in proportion to
  // their weights. If there are labels from `first_new_label` on, every fourth row is drawn from
  // them, so that their sample counts approach those of older labels. `minibatch.active_indices` is
  // valid until the calling thread next reads rows. Outlier targets and the targets of corrupt rows
  // are masked.
  void SampleMinibatch(int64_t member, Random random, int64_t first_new_label,
                       Minibatch& minibatch) const;
  // Fills `minibatch` with the first rows, without augmentation.
  void ReadFirstRows(Minibatch& minibatch) const;

  // Writes a row's input vector followed by its targets, in raw units relative to the column
  // origins. normalization() converts these values to normalized units.
  void ReadUnnormalizedRow(int64_t label_index, std::span<float> output) const;
  // Returns whether a result of ReadUnnormalizedRow() is corrupt or has an outlier target.
  bool HasOutlier(std::span<const float> row) const;
  // Returns `sample.label_masks()`, with the label elements that are outliers also masked.
  std::string MaskOutlierLabels(const ReservoirSample& sample) const;
  // Returns how often the bootstrap sample of `member` contains the row.
  int GetBootstrapWeight(int64_t member, int64_t label_index) const;
  // Returns the mean squared Euclidean norm of a normalized input vector.
  double ComputeMeanSquaredNorm() const;

  int64_t label_count() const { return rows_.row_count(); }
  const LabelWeights& weights() const { return weights_; }
  const Normalization& normalization() const { return normalization_; }
  // A uniform sample of all labelled rows.
  const ReservoirSample& label_sample() const { return label_sample_; }
  // A uniform sample of the held-out rows. It may be empty.
  const ReservoirSample& validation_sample() const { return validation_sample_; }

 private:
  // The byte offsets of the parts of a stored row. The real inputs come first, as float32.
  struct RowLayout {
    RowLayout(const v1::Spaces& spaces, const EncodingSpec& encoding);
    bool has_binary_inputs() const { return depth_offset > indices_offset; }

    int64_t targets_offset;  // float32.
    int64_t indices_offset;  // If there are binary inputs: a count, then the indices, as int32.
    int64_t depth_offset;    // float32.
    int64_t images_offset;
    int64_t row_bytes;
  };

  void AddRow(const EncodedRow& encoded);
  // Sets the origins to the medians of `initial_rows_`, and stores those rows again.
  void UpdateOrigins();
  void StoreRow(const EncodedRow& encoded);
  // Decides whether to hold an episode out when its first label arrives.
  bool AssignToHoldout(int64_t episode_id);
  int64_t SampleLabelIndex(int64_t member, Random& random, int64_t first_label) const;
  // Draws by weight alone, without regard to the bootstrap.
  int64_t SampleWeightedLabelIndex(Random& random, int64_t first_label) const;
  std::span<const int32_t> GetActiveIndices(const std::byte* row) const;
  // Fills everything but the images, and returns the addresses of the stored rows.
  std::vector<const std::byte*> FillInputsAndTargets(std::span<const int64_t> label_indices,
                                                     Minibatch& minibatch) const;
  // Fills the images of minibatch row `slot`, and mirrors its targets if the images are mirrored.
  void FillImages(const std::byte* row, const Augmentation& augmentation, int64_t slot,
                  Minibatch& minibatch) const;

  const store::RunDefinition& run_;
  const EncodingSpec encoding_;
  const SamplingOptions options_;
  const MinibatchShape shape_;
  const RowLayout layout_;
  const int max_bootstrap_weight_;

  RowBuffer rows_;
  StoredColumns inputs_;
  StoredColumns targets_;
  std::vector<DepthStatistics> depth_images_;
  LabelWeights weights_;
  std::vector<EncodedRow> initial_rows_;  // All rows, until the origins are final.
  int64_t active_index_count_ = 0;        // Over all rows.
  Normalization normalization_;

  absl::flat_hash_map<int64_t, bool> is_episode_held_out_;
  std::vector<bool> is_row_held_out_;
  ReservoirSample label_sample_;
  ReservoirSample validation_sample_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_MINIBATCH_SAMPLER_H_
