#include "daggerfleet/server/dataset/threshold_estimator.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/image_layout.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/server/dataset/batch_columns.h"

namespace daggerfleet {
namespace {

constexpr size_t kMinTakeovers = 4;
constexpr int kQuantileCount = 17;
// There are too few rows to estimate quantiles beyond the last, so each further quantile is
// extrapolated as this multiple of the previous one.
constexpr double kExtrapolationFactor = 1.25;

// Every new version is run on the recent rows, and images are slow to decode and to process.
int64_t GetMaxRecentRows(const v1::Spaces& spaces) {
  constexpr int64_t kMinRowCount = 32;
  constexpr int64_t kMaxRecentBytes = 128 * kMiB;
  const auto is_image = [](const v1::Field& field) { return GetImageLayout(field).has_value(); };
  const int64_t max_row_count = std::ranges::any_of(spaces.observation(), is_image) ? 256 : 1024;
  return std::clamp(kMaxRecentBytes / GetObservationSize(spaces), kMinRowCount, max_row_count);
}

// Runs a policy on a stream of rows, in groups of a fixed size. The rounding of the doubts thus
// does not depend on how the rows were batched.
class DoubtCollector {
 public:
  DoubtCollector(const v1::Spaces& spaces, const Policy& policy)
      : spaces_(spaces),
        policy_(policy),
        group_size_(std::max<int64_t>(1, kMaxDecodedBytes / GetObservationSize(spaces))),
        observations_(spaces.observation_size()) {}

  absl::Status AddRows(const v1::Batch& batch) {
    const BatchColumns columns(spaces_, batch);
    for (int64_t row = 0; row < batch.rows(); ++row) {
      for (int field = 0; field < columns.field_count(); ++field) {
        observations_[field] += columns.GetObservation(field, row);
      }
      if (++pending_row_count_ == group_size_) {
        ABSL_RETURN_IF_ERROR(RunPendingRows());
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<float>> TakeDoubts() {
    ABSL_RETURN_IF_ERROR(RunPendingRows());
    return std::move(doubts_);
  }

 private:
  absl::Status RunPendingRows() {
    if (pending_row_count_ == 0) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const BatchDecisions decisions,
                          policy_.Run(observations_, std::exchange(pending_row_count_, 0)));
    doubts_.append_range(decisions.doubts);
    for (std::string& column : observations_) column.clear();
    return absl::OkStatus();
  }

  const v1::Spaces& spaces_;
  const Policy& policy_;
  const int64_t group_size_;
  std::vector<std::string> observations_;
  int64_t pending_row_count_ = 0;
  std::vector<float> doubts_;
};

}  // namespace

std::optional<double> ComputeTakeoverThreshold(std::span<const float> takeover_doubts) {
  if (takeover_doubts.size() < kMinTakeovers) return std::nullopt;
  const auto recent = takeover_doubts.last((takeover_doubts.size() + 3) / 4);
  return std::ranges::fold_left(recent, 0.0, std::plus{}) / static_cast<double>(recent.size());
}

double InterpolateQuantile(std::span<const float> quantiles, double fraction) {
  if (quantiles.empty() || fraction >= 1) return 0;
  const double index = -2 * std::log2(fraction);
  const auto last_index = static_cast<double>(quantiles.size() - 1);
  if (index >= last_index) {
    return quantiles.back() * std::pow(kExtrapolationFactor, index - last_index);
  }
  const auto lower_index = static_cast<size_t>(index);
  return std::lerp(quantiles[lower_index], quantiles[lower_index + 1], index - std::floor(index));
}

absl::Status ThresholdEstimator::EstimateThresholds(const DatasetSnapshot& snapshot,
                                                    const Policy& policy,
                                                    store::VersionRecord& record) {
  const v1::Config::Gate& gate = run_.config().gate();
  v1::Thresholds& thresholds = *record.mutable_version()->mutable_thresholds();
  ABSL_ASSIGN_OR_RETURN(const StoredDataset dataset, StoredDataset::Open(store_, run_, snapshot));
  if (run_.config().method() == v1::Config::HG) {
    ABSL_ASSIGN_OR_RETURN(const std::span<const float> doubts, ReadTakeoverDoubts(dataset));
    thresholds.set_takeovers(std::ssize(doubts));
    if (const auto tau = ComputeTakeoverThreshold(doubts)) thresholds.set_tau(*tau);
  }
  if (gate.has_doubt()) thresholds.set_gate(gate.doubt());
  if (!gate.has_ask_rate()) return absl::OkStatus();

  // The scale of doubt differs between versions, so the stored doubts cannot be used.
  ABSL_ASSIGN_OR_RETURN(std::vector<float> doubts, ComputeRecentDoubts(dataset, policy));
  if (doubts.empty()) return absl::OkStatus();
  std::ranges::sort(doubts, std::greater{});
  for (int i = 0; i < kQuantileCount; ++i) {
    const double rank = std::exp2(-i / 2.0) * static_cast<double>(doubts.size() - 1);
    record.add_doubt_quantiles(doubts[static_cast<size_t>(rank)]);
  }
  thresholds.set_gate(InterpolateQuantile(record.doubt_quantiles(), gate.ask_rate()));
  return absl::OkStatus();
}

absl::StatusOr<std::span<const float>> ThresholdEstimator::ReadTakeoverDoubts(
    const StoredDataset& dataset) {
  if (dataset.snapshot().HasRevisionsSince(takeover_snapshot_)) {
    takeover_snapshot_ = {};
    takeover_doubts_.clear();
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<store::LabelIndexEntry> entries,
                        dataset.ReadLabelIndex(takeover_snapshot_.batch_count));
  std::vector<float> new_doubts;
  for (const store::LabelIndexEntry& entry : entries) {
    if (entry.takeover_rows().empty()) continue;
    ABSL_ASSIGN_OR_RETURN(const StoredBatch batch, dataset.ReadBatch(entry.batch_number()));
    for (const auto& [row, doubt] :
         std::views::zip(entry.takeover_rows(), entry.takeover_doubts())) {
      // A damaged batch has no rows.
      if (row < batch.batch().rows() && !batch.hidden[row]) new_doubts.push_back(doubt);
    }
  }
  takeover_doubts_.append_range(new_doubts);
  takeover_snapshot_ = dataset.snapshot();
  return takeover_doubts_;
}

absl::StatusOr<std::deque<ThresholdEstimator::RecentBatch>> ThresholdEstimator::FindRecentRows(
    const StoredDataset& dataset) {
  std::vector<int64_t> sync_order;
  if (run_.config().sync()) {
    ABSL_RETURN_IF_ERROR(assignment_order_.AddNewBatches(dataset));
    sync_order = assignment_order_.ListBatchNumbers();
  }
  std::deque<RecentBatch> recent_batches;
  int64_t missing_row_count = GetMaxRecentRows(run_.spaces());
  for (int64_t i = dataset.snapshot().batch_count - 1; i >= 0 && missing_row_count > 0; --i) {
    ABSL_ASSIGN_OR_RETURN(StoredBatch batch,
                          dataset.ReadBatch(sync_order.empty() ? i : sync_order[i]));
    std::vector<int64_t> rows = batch.ListVisibleRows();
    if (rows.empty()) continue;
    rows.erase(rows.begin(), rows.end() - std::min(missing_row_count, std::ssize(rows)));
    missing_row_count -= std::ssize(rows);
    recent_batches.push_front({.batch = std::move(batch), .rows = std::move(rows)});
  }
  return recent_batches;
}

absl::StatusOr<std::vector<float>> ThresholdEstimator::ComputeRecentDoubts(
    const StoredDataset& dataset, const Policy& policy) {
  ABSL_ASSIGN_OR_RETURN(const std::deque<RecentBatch> recent_batches, FindRecentRows(dataset));
  DoubtCollector collector(run_.spaces(), policy);
  for (const auto& [batch, rows] : recent_batches) {
    ABSL_RETURN_IF_ERROR(ReadRowChunks(dataset, batch, rows, GetObservationSize(run_.spaces()),
                                       [&](const v1::Batch& chunk, std::span<const int64_t>) {
                                         return collector.AddRows(chunk);
                                       }));
  }
  return collector.TakeDoubts();
}

}  // namespace daggerfleet
