#include "daggerfleet/server/store/dataset_repair.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/record_reading.h"
#include "daggerfleet/server/store/segment_writer.h"
#include "daggerfleet/server/store/segments.h"

namespace daggerfleet {
namespace {

constexpr int64_t kBatchesPerCommit = 256;

// Returns an empty record if it is missing or damaged.
template <typename Record>
absl::StatusOr<Record> ReadIfIntact(const Store& store, const std::string& key) {
  Record record;
  const absl::Status status = ReadRecord(store, key, record).status();
  if (!absl::IsDataLoss(status)) ABSL_RETURN_IF_ERROR(status);
  return record;
}

absl::Status ScanPrefix(const Store& store, const std::string& prefix, Store::EntryVisitor visit) {
  return store.ScanEntries(prefix, keys::MakePrefixEnd(prefix), visit);
}

// Returns the number after the segment's last batch that has a record.
absl::StatusOr<int64_t> CountBatches(const Store& store, const std::string& segment_id) {
  int64_t count = 0;
  const std::string prefix = keys::MakeSegmentPrefix(segment_id, keys::kBatchKind);
  ABSL_RETURN_IF_ERROR(store.ScanKeys(
      prefix, keys::MakePrefixEnd(prefix), [&](std::string_view key, int64_t /*value_bytes*/) {
        count = keys::ParseSegmentKey(key, segment_id, keys::kBatchKind).value_or(count - 1) + 1;
        return absl::OkStatus();
      }));
  return count;
}

// Each segment's owners record also has its position, which is the same in every run.
absl::StatusOr<store::SegmentList> RecoverSegmentList(const Store& store, std::string_view run_id) {
  std::vector<store::SegmentOwners> records;
  ABSL_RETURN_IF_ERROR(ScanPrefix(store, keys::kOwnersPrefix, [&](const Store::Entry& entry) {
    store::SegmentOwners owners;
    if (entry.value.ok() && owners.ParseFromString(*entry.value) &&
        std::ranges::contains(owners.run_ids(), run_id)) {
      records.push_back(std::move(owners));
    }
    return absl::OkStatus();
  }));
  std::ranges::sort(records, {}, &store::SegmentOwners::list_index);
  store::SegmentList list;
  for (const store::SegmentOwners& owners : records) *list.add_segments() = owners.segment();
  return list;
}

// Erases the segment's spans and label index, and leaves only the attributes in its episode
// records.
absl::Status ClearIndexes(Store& store, const std::string& segment_id) {
  BulkWriter writer(store);
  for (const std::string_view kind : {keys::kSpanKind, keys::kLabelKind, keys::kEpisodeKind}) {
    ABSL_RETURN_IF_ERROR(ScanPrefix(
        store, keys::MakeSegmentPrefix(segment_id, kind), [&](const Store::Entry& entry) {
          store::EpisodeRecord record;
          if (kind != keys::kEpisodeKind || !entry.value.ok() ||
              !record.ParseFromString(*entry.value)) {
            return writer.Erase(std::string(entry.key));
          }
          record.clear_closed_span_count();
          record.clear_last_span();
          record.clear_is_policy_in_control();
          return writer.Put(std::string(entry.key), record.SerializeAsString());
        }));
  }
  return writer.Flush();
}

}  // namespace

absl::StatusOr<RecordCounts> CountRecords(const Store& store, std::string_view run_id) {
  RecordCounts counts;
  ABSL_ASSIGN_OR_RETURN(const auto list,
                        ReadIfIntact<store::SegmentList>(store, keys::MakeSegmentListKey(run_id)));
  if (!list.segments().empty()) {
    const store::Segment& last = *list.segments().rbegin();
    ABSL_ASSIGN_OR_RETURN(const int64_t batch_count, CountBatches(store, last.id()));
    counts.batches = last.first_batch() + batch_count;
  }
  ABSL_RETURN_IF_ERROR(ScanPrefix(store, keys::MakeDiscardPrefix(run_id), [&](const Store::Entry&) {
    ++counts.discards;
    return absl::OkStatus();
  }));
  return counts;
}

absl::Status RepairRunRecords(Store& store, std::string_view run_id, store::RunState& state) {
  Transaction transaction(store);
  const std::string list_key = keys::MakeSegmentListKey(run_id);
  ABSL_ASSIGN_OR_RETURN(auto list, ReadIfIntact<store::SegmentList>(store, list_key));
  if (list.segments().empty()) {
    ABSL_ASSIGN_OR_RETURN(list, RecoverSegmentList(store, run_id));
    transaction.PutRecord(list_key, list);
  }
  for (int index = 0; index < list.segments_size(); ++index) {
    const std::string key = keys::MakeOwnersKey(list.segments(index).id());
    ABSL_ASSIGN_OR_RETURN(auto owners, ReadIfIntact<store::SegmentOwners>(store, key));
    if (std::ranges::contains(owners.run_ids(), run_id)) continue;
    *owners.mutable_segment() = list.segments(index);
    owners.set_list_index(index);
    owners.add_run_ids(run_id);
    transaction.PutRecord(key, owners);
  }

  int64_t discard_count = 0;
  ABSL_RETURN_IF_ERROR(
      ScanPrefix(store, keys::MakeDiscardPrefix(run_id), [&](const Store::Entry& entry) {
        const std::string key = keys::MakeDiscardKey(run_id, discard_count);
        store::EpisodeRowCount discard;
        const bool is_intact = entry.value.ok() && discard.ParseFromString(*entry.value);
        if (!is_intact || entry.key != key) transaction.Erase(std::string(entry.key));
        if (is_intact && entry.key != key) transaction.PutRecord(key, discard);
        if (is_intact) ++discard_count;
        return absl::OkStatus();
      }));
  ABSL_RETURN_IF_ERROR(transaction.Commit());

  ABSL_ASSIGN_OR_RETURN(const RecordCounts counts, CountRecords(store, run_id));
  state.set_discard_count(counts.discards);
  state.set_batch_count(list.segments().empty() ? 0
                                                : std::max(state.batch_count(), counts.batches));
  if (list.segments().empty() || state.open_segment().id() != list.segments().rbegin()->id()) {
    SealSegment(state);
  }
  return absl::OkStatus();
}

absl::Status RebuildIndexes(Store& store, std::string_view run_id, const StoredDataset& dataset) {
  for (int index = 0; index < dataset.segments().segments_size(); ++index) {
    const store::Segment& segment = dataset.segments().segments(index);
    ABSL_RETURN_IF_ERROR(ClearIndexes(store, segment.id()));
    const int64_t end = dataset.GetSegmentEnd(index);
    for (int64_t begin = segment.first_batch(); begin < end; begin += kBatchesPerCommit) {
      Transaction transaction(store);
      SegmentWriter writer(transaction, segment, run_id);
      ABSL_RETURN_IF_ERROR(dataset.ScanBatches(
          begin, std::min(end, begin + kBatchesPerCommit), [&](const StoredBatch& batch) {
            writer.IndexBatch(batch.number - segment.first_batch(), batch.record,
                              kNoEpisodeIdLimit);
            return absl::OkStatus();
          }));
      ABSL_RETURN_IF_ERROR(transaction.Commit());
    }
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
