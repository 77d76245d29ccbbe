#include "daggerfleet/server/store/segments.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/record_reading.h"
#include "daggerfleet/store/dataset.pb.h"

namespace daggerfleet {
namespace {

void AddOwner(Transaction& transaction, const store::SegmentList& list, int index,
              std::string_view run_id) {
  const std::string key = keys::MakeOwnersKey(list.segments(index).id());
  auto owners = transaction.GetRecord<store::SegmentOwners>(key);
  *owners.mutable_segment() = list.segments(index);
  owners.set_list_index(index);
  owners.add_run_ids(run_id);
  transaction.PutRecord(key, owners);
}

// Returns nullopt if the record is missing or damaged, and leaves `transaction` usable.
template <typename Record>
std::optional<Record> TryGetRecord(const Transaction& transaction, const std::string& key) {
  Record record;
  if (ParseRecord(key, transaction.TryGet(key), record).value_or(false)) return record;
  return std::nullopt;
}

// Skips damaged records.
absl::StatusOr<std::vector<store::SegmentOwners>> ListOwners(const Store& store) {
  std::vector<store::SegmentOwners> records;
  ABSL_RETURN_IF_ERROR(
      store.ScanEntries(keys::kOwnersPrefix, keys::MakePrefixEnd(keys::kOwnersPrefix),
                        [&](const Store::Entry& entry) {
                          store::SegmentOwners owners;
                          if (entry.value.ok() && owners.ParseFromString(*entry.value) &&
                              entry.key == keys::MakeOwnersKey(owners.segment().id())) {
                            records.push_back(std::move(owners));
                          }
                          return absl::OkStatus();
                        }));
  return records;
}

// A damaged run must still be deletable, so without its list this returns every segment.
std::vector<std::string> ListPossibleSegments(const Transaction& transaction,
                                              std::string_view run_id) {
  std::vector<std::string> ids;
  if (const auto list =
          TryGetRecord<store::SegmentList>(transaction, keys::MakeSegmentListKey(run_id))) {
    for (const store::Segment& segment : list->segments()) ids.push_back(segment.id());
  } else if (const auto records = ListOwners(transaction.store()); records.ok()) {
    for (const store::SegmentOwners& owners : *records) ids.push_back(owners.segment().id());
  }
  return ids;
}

}  // namespace

void OpenSegment(Transaction& transaction, std::string_view run_id, const std::string& segment_id,
                 store::RunState& state) {
  store::Segment& segment = *state.mutable_open_segment();
  segment.set_id(segment_id);
  segment.set_first_batch(state.batch_count());
  segment.set_first_row_id(state.stored_row_count());
  const std::string key = keys::MakeSegmentListKey(run_id);
  auto list = transaction.GetRecord<store::SegmentList>(key);
  *list.add_segments() = segment;
  transaction.PutRecord(key, list);
  AddOwner(transaction, list, list.segments_size() - 1, run_id);
}

void ForkDataset(Transaction& transaction, std::string_view source_id, store::RunState& source,
                 std::string_view fork_id, store::RunState& fork) {
  SealSegment(source);
  const auto list = transaction.GetRecord<store::SegmentList>(keys::MakeSegmentListKey(source_id));
  for (int index = 0; index < list.segments_size(); ++index) {
    AddOwner(transaction, list, index, fork_id);
  }
  transaction.PutRecord(keys::MakeSegmentListKey(fork_id), list);
  for (int64_t number = 0; number < source.discard_count(); ++number) {
    transaction.Put(keys::MakeDiscardKey(fork_id, number),
                    transaction.Get(keys::MakeDiscardKey(source_id, number)).value_or(""));
  }

  fork.set_batch_count(source.batch_count());
  fork.set_stored_row_count(source.stored_row_count());
  fork.set_discard_count(source.discard_count());
  *fork.mutable_retractions() = source.retractions();
  fork.set_retraction_revision(source.retraction_revision());
  *fork.mutable_damaged_batches() = source.damaged_batches();
  fork.set_imported_labels(source.imported_labels());
  // Episode ids are derived from these two, and must not be used again.
  fork.set_last_serial(source.last_serial());
  fork.set_last_assignment_id(source.last_assignment_id());
  v1::RunStatus& status = *fork.mutable_status();
  status.set_steps(source.status().steps());
  status.set_labels(source.status().labels());
  status.set_expert_calls(source.status().expert_calls());
  status.set_damaged_batches(source.status().damaged_batches());
}

void ReleaseDataset(Transaction& transaction, std::string_view run_id) {
  for (const std::string& segment_id : ListPossibleSegments(transaction, run_id)) {
    const std::string key = keys::MakeOwnersKey(segment_id);
    auto owners = TryGetRecord<store::SegmentOwners>(transaction, key);
    if (!owners || google::protobuf::erase(*owners->mutable_run_ids(), run_id) == 0) continue;
    if (owners->run_ids().empty()) {
      EraseSegment(transaction, segment_id);
    } else {
      transaction.PutRecord(key, *owners);
    }
  }
}

void EraseSegment(Transaction& transaction, std::string_view segment_id) {
  transaction.Erase(keys::MakeOwnersKey(segment_id));
  transaction.ErasePrefix(keys::MakeSegmentPrefix(segment_id));
}

absl::Status EraseOrphanSegments(Store& store) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<store::SegmentOwners> records, ListOwners(store));
  Transaction transaction(store);
  transaction.AllowReservedSpace();
  for (const store::SegmentOwners& owners : records) {
    if (owners.run_ids().empty()) EraseSegment(transaction, owners.segment().id());
  }
  return transaction.Commit();
}

}  // namespace daggerfleet
