// Formats 1 and 2 stored each batch whole, under its run. A run's batches move to one segment that
// has the run's id. Each commit writes some of them, erases their old keys and records the
// progress.

#include "daggerfleet/server/store/migration.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/packing.h"
#include "daggerfleet/server/store/record_reading.h"
#include "daggerfleet/server/store/segment_writer.h"
#include "daggerfleet/server/store/segments.h"
#include "daggerfleet/server/store/stored_dataset.h"

namespace daggerfleet {
namespace {

constexpr int64_t kCommitBytes = 8 * kMiB;
// What each batch counts for beyond its size, which bounds the number of records in a commit.
constexpr int64_t kBatchOverheadBytes = 1024;
constexpr char kOldBatchKind[] = "batch/";

class RunMigration {
 public:
  RunMigration(Store& store, const store::RunDefinition& run) : store_(store), run_(run) {
    segment_.set_id(run.id());
  }

  absl::Status Migrate() {
    ABSL_ASSIGN_OR_RETURN(const bool has_progress, ReadRecord(store_, progress_key_, progress_));
    // Without its state the run cannot be loaded, but `repair` can rebuild that from the segment.
    const absl::StatusOr<bool> has_state =
        ReadRecord(store_, keys::MakeStateKey(run_.id()), state_);
    if (!has_state.ok() && !absl::IsDataLoss(has_state.status())) return has_state.status();
    if (state_.stored_row_count() > 0) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const auto segments, store_.Get(keys::MakeSegmentListKey(run_.id())));
    if (segments && !has_progress) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const int64_t batch_count, CountOldBatches());
    if (batch_count == 0 && !has_progress) return absl::OkStatus();

    LogEvent(kInfo, "run_migrating", {{"run", run_.config().name()}, {"batches", batch_count}});
    if (!has_progress) ABSL_RETURN_IF_ERROR(CreateSegment());
    while (progress_.batch_count() < batch_count) ABSL_RETURN_IF_ERROR(ConvertBatches(batch_count));
    return FinishMigration(has_state.ok());
  }

 private:
  absl::StatusOr<int64_t> CountOldBatches() const {
    if (state_.batch_count() > 0) return state_.batch_count();
    int64_t count = 0;
    const std::string prefix = keys::MakeDataPrefix(run_.id()) + kOldBatchKind;
    ABSL_RETURN_IF_ERROR(store_.ScanKeys(
        prefix, keys::MakePrefixEnd(prefix), [&](std::string_view key, int64_t /*value_bytes*/) {
          if (int64_t number = 0; absl::SimpleAtoi(key.substr(prefix.size()), &number)) {
            count = number + 1;
          }
          return absl::OkStatus();
        }));
    return count;
  }

  absl::Status CreateSegment() {
    Transaction transaction(store_);
    store::RunState empty_state;
    OpenSegment(transaction, run_.id(), segment_.id(), empty_state);
    transaction.PutRecord(progress_key_, progress_);
    return transaction.Commit();
  }

  absl::StatusOr<StorableBatch> ReadOldBatch(const std::string& key) const {
    store::BatchRecord whole;
    ABSL_ASSIGN_OR_RETURN(const bool exists, ReadRecord(store_, key, *whole.mutable_batch()));
    if (!exists) return absl::DataLossError("the record is missing");
    ABSL_RETURN_IF_ERROR(UnpackImages(*whole.mutable_batch()));
    ABSL_RETURN_IF_ERROR(CheckColumnSizes(run_.spaces(), whole));
    return SplitBatch(run_.spaces(), std::move(*whole.mutable_batch()));
  }

  absl::Status ConvertBatches(int64_t batch_count) {
    Transaction transaction(store_);
    SegmentWriter writer(transaction, segment_);
    for (int64_t bytes = 0; bytes < kCommitBytes && progress_.batch_count() < batch_count;
         bytes += kBatchOverheadBytes) {
      const int64_t number = progress_.batch_count();
      const std::string key = keys::MakeNumberedKey(run_.id(), kOldBatchKind, number);
      absl::StatusOr<StorableBatch> batch = ReadOldBatch(key);
      if (batch.ok()) {
        bytes += batch->CountBytes();
        batch->record.set_first_row_id(progress_.row_count());
        writer.WriteBatch(number, *batch, kNoEpisodeIdLimit);
        progress_.set_row_count(progress_.row_count() + batch->batch().rows());
      } else if (absl::IsDataLoss(batch.status())) {
        LogEvent(kError, "batch_quarantined",
                 {{"run", run_.config().name()},
                  {"batch", number},
                  {"reason", batch.status().message()}});
        progress_.add_damaged_batches(number);
      } else {
        return batch.status();
      }
      transaction.Erase(key);
      progress_.set_batch_count(number + 1);
    }
    transaction.PutRecord(progress_key_, progress_);
    return transaction.Commit();
  }

  absl::Status FinishMigration(bool has_state) {
    Transaction transaction(store_);
    transaction.Erase(progress_key_);
    if (!has_state) return transaction.Commit();

    SegmentWriter writer(transaction, segment_);
    ABSL_RETURN_IF_ERROR(store_.ScanEntries(
        keys::MakeDiscardKey(run_.id(), 0), keys::MakeDiscardKey(run_.id(), state_.discard_count()),
        [&](const Store::Entry& entry) {
          store::EpisodeRowCount discard;
          if (entry.value.ok() && discard.ParseFromString(*entry.value)) {
            writer.MarkDiscarded(discard.episode());
          }
          return absl::OkStatus();
        }));
    *state_.mutable_open_segment() = segment_;
    state_.set_batch_count(progress_.batch_count());
    state_.set_stored_row_count(progress_.row_count());
    if (!progress_.damaged_batches().empty()) {
      *state_.mutable_damaged_batches() = progress_.damaged_batches();
      ABSL_ASSIGN_OR_RETURN(const StoredDataset dataset,
                            StoredDataset::Open(store_, run_, MakeDatasetSnapshot(state_)));
      ABSL_ASSIGN_OR_RETURN(const RowCount visible, dataset.CountVisibleRows());
      v1::RunStatus& status = *state_.mutable_status();
      status.set_steps(visible.steps);
      status.set_labels(visible.labels);
      status.set_damaged_batches(state_.damaged_batches_size());
      state_.set_trained_labels(std::min(state_.trained_labels(), visible.labels));
    }
    transaction.PutRecord(keys::MakeStateKey(run_.id()), state_);
    return transaction.Commit();
  }

  Store& store_;
  const store::RunDefinition& run_;
  const std::string progress_key_ = keys::MakeDataPrefix(run_.id()) + "migration";
  store::Segment segment_;
  store::RunState state_;
  store::MigrationState progress_;
};

}  // namespace

absl::Status MigrateStore(Store& store) {
  std::vector<store::RunDefinition> runs;
  ABSL_RETURN_IF_ERROR(store.ScanEntries(
      keys::kRunPrefix, keys::MakePrefixEnd(keys::kRunPrefix), [&](const Store::Entry& entry) {
        // A run without a readable definition cannot be loaded in any format.
        if (store::RunDefinition run; entry.value.ok() && run.ParseFromString(*entry.value)) {
          runs.push_back(std::move(run));
        }
        return absl::OkStatus();
      }));
  for (const store::RunDefinition& run : runs) {
    const absl::Status status = RunMigration(store, run).Migrate();
    // Damage must not keep the other runs from being served.
    if (!absl::IsDataLoss(status)) ABSL_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
