#include "daggerfleet/server/store/dataset_check.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/server/store/dataset_repair.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/storable_batch.h"
#include "daggerfleet/server/store/stored_dataset.h"

namespace daggerfleet {
namespace {

// What the batches themselves contain.
struct BatchTotals {
  RowCount visible;
  int64_t row_id_end = 0;
  int64_t expert_call_count = 0;
  int64_t max_episode_id = 0;
  std::vector<int64_t> labelled_batches;   // Those that have a visible label.
  std::map<int64_t, std::string> damaged;  // The reasons, by batch number.
};

absl::Status CheckCounter(std::string_view name, int64_t recorded, int64_t actual) {
  if (recorded == actual) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrFormat("the run state counts %d %s, but the store has %d", recorded, name, actual));
}

// DataLoss: the batch is damaged, and has been reported.
absl::Status CheckBatch(const Store& store, const store::RunDefinition& run,
                        const StoredDataset& dataset, const StoredBatch& batch) {
  ABSL_RETURN_IF_ERROR(batch.damage);
  if (absl::Status status = CheckColumnSizes(run.spaces(), batch.record); !status.ok()) {
    const store::Segment& segment = dataset.FindSegment(batch.number);
    store.ReportDamage(keys::MakeBatchRecordKey(segment.id(), batch.number - segment.first_batch()),
                       status.message());
    return status;
  }
  if (batch.record.frame_fields().empty()) return absl::OkStatus();
  const std::string& erased = batch.record.erased();
  for (int64_t row = 0; row < batch.batch().rows(); ++row) {
    if (!erased.empty() && erased[row] != 0) continue;
    ABSL_RETURN_IF_ERROR(dataset.ReadRows(batch, {&row, 1}).status());
  }
  return absl::OkStatus();
}

void AddBatch(const StoredBatch& batch, BatchTotals& totals) {
  const FlagColumn labelled(batch.batch(), "labelled");
  const ScalarColumn<int64_t> episode_ids(batch.batch(), "episode");
  const int64_t previous_label_count = totals.visible.labels;
  for (int64_t row = 0; row < batch.batch().rows(); ++row) {
    totals.max_episode_id = std::max(totals.max_episode_id, episode_ids[row]);
    if (batch.hidden[row]) continue;
    ++totals.visible.steps;
    totals.visible.labels += labelled[row] != 0 ? 1 : 0;
  }
  if (totals.visible.labels > previous_label_count) totals.labelled_batches.push_back(batch.number);
  totals.row_id_end = batch.first_row_id + batch.batch().rows();
  totals.expert_call_count += batch.batch().expert_calls();
}

absl::StatusOr<BatchTotals> ReadBatchTotals(const Store& store, const store::RunDefinition& run,
                                            const StoredDataset& dataset,
                                            absl::FunctionRef<bool()> should_continue) {
  BatchTotals totals;
  ABSL_RETURN_IF_ERROR(
      dataset.ScanBatches(0, dataset.snapshot().batch_count, [&](const StoredBatch& batch) {
        if (!should_continue()) return absl::CancelledError();
        absl::Status status = CheckBatch(store, run, dataset, batch);
        if (status.ok()) AddBatch(batch, totals);
        if (!absl::IsDataLoss(status)) return status;
        totals.damaged[batch.number] = status.message();
        return absl::OkStatus();
      }));
  return totals;
}

absl::Status CheckIndexes(const StoredDataset& dataset, const BatchTotals& totals) {
  ABSL_ASSIGN_OR_RETURN(const RowCount indexed, dataset.CountVisibleRows());
  if (indexed != totals.visible) {
    return absl::DataLossError(absl::StrFormat(
        "the episode records count %d steps and %d labels, but the batches have %d and %d",
        indexed.steps, indexed.labels, totals.visible.steps, totals.visible.labels));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<store::LabelIndexEntry> entries,
                        dataset.ReadLabelIndex(0));
  if (!std::ranges::includes(entries, totals.labelled_batches, {},
                             &store::LabelIndexEntry::batch_number)) {
    return absl::DataLossError("the label index lacks a batch that has labels");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DatasetCheckResult> CheckDataset(const Store& snapshot,
                                                const store::RunDefinition& run,
                                                const store::RunState& state,
                                                absl::FunctionRef<bool()> should_continue) {
  ABSL_ASSIGN_OR_RETURN(const StoredDataset dataset,
                        StoredDataset::Open(snapshot, run, MakeDatasetSnapshot(state)));
  ABSL_ASSIGN_OR_RETURN(const BatchTotals totals,
                        ReadBatchTotals(snapshot, run, dataset, should_continue));
  DatasetCheckResult result{.batch_count = state.batch_count()};
  for (const store::Segment& segment : dataset.segments().segments()) {
    result.prefixes.push_back(keys::MakeSegmentPrefix(segment.id()));
  }
  for (const auto& [number, reason] : totals.damaged) {
    result.damaged.push_back(absl::StrFormat("batch %d: %s", number, reason));
  }
  if (std::ssize(totals.damaged) > state.damaged_batches_size()) return result;

  ABSL_ASSIGN_OR_RETURN(const RecordCounts counts, CountRecords(snapshot, run.id()));
  ABSL_RETURN_IF_ERROR(CheckCounter("discarded episodes", state.discard_count(), counts.discards));
  // The records of a quarantined batch may be missing.
  if (totals.damaged.empty()) {
    ABSL_RETURN_IF_ERROR(CheckCounter("batches", state.batch_count(), counts.batches));
    ABSL_RETURN_IF_ERROR(CheckCounter("rows", state.stored_row_count(), totals.row_id_end));
    ABSL_RETURN_IF_ERROR(
        CheckCounter("expert calls", state.status().expert_calls(), totals.expert_call_count));
  }
  ABSL_RETURN_IF_ERROR(CheckCounter("steps", state.status().steps(), totals.visible.steps));
  ABSL_RETURN_IF_ERROR(CheckCounter("labels", state.status().labels(), totals.visible.labels));
  ABSL_RETURN_IF_ERROR(CheckIndexes(dataset, totals));
  return result;
}

absl::Status RecountDataset(Store& store, const store::RunDefinition& run, store::RunState& state) {
  ABSL_RETURN_IF_ERROR(RepairRunRecords(store, run.id(), state));
  ABSL_ASSIGN_OR_RETURN(StoredDataset dataset,
                        StoredDataset::Open(store, run, MakeDatasetSnapshot(state)));
  ABSL_ASSIGN_OR_RETURN(const BatchTotals totals,
                        ReadBatchTotals(store, run, dataset, [] { return true; }));
  state.clear_damaged_batches();
  for (const auto& [number, reason] : totals.damaged) state.add_damaged_batches(number);
  state.set_stored_row_count(std::max(state.stored_row_count(), totals.row_id_end));
  // The prefix of an episode id is at most twice the serial or assignment id that it came from.
  const int64_t min_unused_id = (totals.max_episode_id >> 32) / 2 + 1;
  if (state.last_serial() == 0 && totals.max_episode_id > 0) {
    state.set_last_serial(min_unused_id);
    state.set_last_assignment_id(min_unused_id);
  }
  v1::RunStatus& status = *state.mutable_status();
  status.set_steps(totals.visible.steps);
  status.set_labels(totals.visible.labels);
  status.set_damaged_batches(state.damaged_batches_size());
  // The calls of a damaged batch were still made.
  status.set_expert_calls(totals.damaged.empty()
                              ? totals.expert_call_count
                              : std::max(status.expert_calls(), totals.expert_call_count));
  state.set_trained_labels(std::min(state.trained_labels(), status.labels()));

  ABSL_ASSIGN_OR_RETURN(dataset, StoredDataset::Open(store, run, MakeDatasetSnapshot(state)));
  const absl::Status index_status = CheckIndexes(dataset, totals);
  return absl::IsDataLoss(index_status) ? RebuildIndexes(store, run.id(), dataset) : index_status;
}

}  // namespace daggerfleet
