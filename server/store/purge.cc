#include "daggerfleet/server/store/purge.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/record_reading.h"
#include "daggerfleet/server/store/stored_dataset.h"

namespace daggerfleet {
namespace {

// Bounds the time for which one commit delays acks.
constexpr size_t kMaxCommitBytes = kMiB;

// Zeroes the rows in every column. If no row is left, it removes the columns and the sender.
void EraseRows(const std::vector<int64_t>& rows, store::BatchRecord& record) {
  v1::Batch& batch = *record.mutable_batch();
  std::string& erased = *record.mutable_erased();
  erased.resize(batch.rows());
  for (const int64_t row : rows) erased[row] = 1;
  for (v1::Column& column : *batch.mutable_columns()) {
    const size_t row_size = column.data().size() / batch.rows();
    for (const int64_t row : rows) {
      std::fill_n(column.mutable_data()->data() + row * row_size, row_size, '\0');
    }
  }
  batch.clear_results();
  if (erased.contains('\0')) return;
  batch.clear_columns();
  batch.clear_source();
  batch.clear_token();
}

// A run's dataset, in which only the rows that can never be restored are hidden.
struct Owner {
  store::RunDefinition definition;
  std::optional<StoredDataset> dataset;
  absl::flat_hash_set<int64_t> visible_episodes;
};

class Purger {
 public:
  Purger(const Store& store, PurgeCommitter commit) : store_(store), commit_(commit) {}

  absl::StatusOr<v1::PurgeDataResponse> PurgeRun(const store::RunDefinition& run,
                                                 DatasetSnapshot snapshot) {
    const int64_t batch_count = snapshot.batch_count;
    ABSL_ASSIGN_OR_RETURN(const Owner* const self, AddOwner(run, std::move(snapshot)));
    const StoredDataset& dataset = GetDataset(*self);
    for (int index = 0; index < dataset.segments().segments_size(); ++index) {
      const store::Segment& segment = dataset.segments().segments(index);
      // Any later segment may still be open.
      if (segment.first_batch() >= batch_count) break;
      ABSL_RETURN_IF_ERROR(PurgeSegment(*self, segment, dataset.GetSegmentEnd(index)));
    }
    response_.mutable_sharing_runs()->Assign(sharing_runs_.begin(), sharing_runs_.end());
    return response_;
  }

 private:
  static const StoredDataset& GetDataset(const Owner& owner) {
    return *owner.dataset;  // NOLINT(bugprone-unchecked-optional-access): AddOwner() sets it.
  }

  absl::StatusOr<const Owner*> AddOwner(const store::RunDefinition& run, DatasetSnapshot snapshot) {
    google::protobuf::erase_if(snapshot.retractions, std::not_fn(&v1::Retraction::purged));
    Owner& owner = owners_[run.id()];
    owner.definition = run;
    ABSL_ASSIGN_OR_RETURN(owner.dataset,
                          StoredDataset::Open(store_, owner.definition, std::move(snapshot)));
    ABSL_ASSIGN_OR_RETURN(const std::vector<StoredEpisode> episodes,
                          GetDataset(owner).ReadEpisodes());
    for (const StoredEpisode& episode : episodes) owner.visible_episodes.insert(episode.id);
    return &owner;
  }

  // Returns the runs other than `self` that list the segment.
  absl::StatusOr<std::vector<const Owner*>> ListOtherOwners(const Owner& self,
                                                            const store::Segment& segment) {
    store::SegmentOwners record;
    ABSL_RETURN_IF_ERROR(ReadRecord(store_, keys::MakeOwnersKey(segment.id()), record).status());
    std::vector<const Owner*> others;
    for (const std::string& run_id : record.run_ids()) {
      if (!owners_.contains(run_id)) {
        store::RunDefinition run;
        store::RunState state;
        // The state is read first, so that the run existed then if its definition exists.
        ABSL_RETURN_IF_ERROR(ReadRecord(store_, keys::MakeStateKey(run_id), state).status());
        ABSL_ASSIGN_OR_RETURN(const bool exists,
                              ReadRecord(store_, keys::MakeDefinitionKey(run_id), run));
        if (!exists) continue;
        ABSL_RETURN_IF_ERROR(AddOwner(run, MakeDatasetSnapshot(state)).status());
      }
      if (run_id != self.definition.id()) others.push_back(&owners_.at(run_id));
    }
    return others;
  }

  absl::Status PurgeSegment(const Owner& self, const store::Segment& segment, int64_t end) {
    ABSL_ASSIGN_OR_RETURN(others_, ListOtherOwners(self, segment));
    has_erased_rows_ = false;
    ABSL_RETURN_IF_ERROR(
        GetDataset(self).ScanBatches(segment.first_batch(), end, [&](StoredBatch& batch) {
          return GetDataset(self).IsDamaged(batch.number) ? EraseDamagedBatch(segment, batch.number)
                                                          : PurgeBatch(segment, batch);
        }));
    ABSL_RETURN_IF_ERROR(PurgeEpisodes(self, segment));
    // An interrupted purge may have erased the rows without reaching this point.
    if (!has_erased_rows_) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(CommitChanges());
    return commit_([&](Transaction& transaction) {
      transaction.PurgePrefix(keys::MakeSegmentPrefix(segment.id()));
    });
  }

  absl::Status PurgeBatch(const store::Segment& segment, StoredBatch& batch) {
    const std::string& erased = batch.record.erased();
    has_erased_rows_ |= !erased.empty();
    const FlagColumn labelled(batch.batch(), "labelled");
    std::vector<int64_t> rows;
    for (int64_t row = 0; row < batch.batch().rows(); ++row) {
      if (!batch.hidden[row] || (!erased.empty() && erased[row] != 0)) continue;
      rows.push_back(row);
      response_.set_steps(response_.steps() + 1);
      response_.set_labels(response_.labels() + (labelled[row] != 0 ? 1 : 0));
    }
    if (rows.empty()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(RemoveSharedRows(batch.number, rows));
    if (rows.empty()) return absl::OkStatus();

    has_erased_rows_ = true;
    const int64_t number = batch.number - segment.first_batch();
    for (const int field_index : batch.record.frame_fields()) {
      for (const int64_t row : rows) {
        AddChange(keys::MakeFrameKey(segment.id(), number, field_index, row), std::nullopt);
      }
    }
    EraseRows(rows, batch.record);
    AddChange(keys::MakeBatchRecordKey(segment.id(), number), batch.record.SerializeAsString());
    if (!batch.record.erased().contains('\0')) {
      AddChange(keys::MakeLabelIndexKey(segment.id(), number), std::nullopt);
    }
    return CommitIfFull();
  }

  // Removes from `rows` those that another run has not hidden for good.
  absl::Status RemoveSharedRows(int64_t batch_number, std::vector<int64_t>& rows) {
    const std::vector<int64_t> hidden_rows = rows;
    for (const Owner* other : others_) {
      ABSL_ASSIGN_OR_RETURN(const StoredBatch batch, GetDataset(*other).ReadBatch(batch_number));
      if (GetDataset(*other).IsDamaged(batch_number)) continue;
      const auto is_visible = [&](int64_t row) { return !batch.damage.ok() || !batch.hidden[row]; };
      if (std::ranges::any_of(hidden_rows, is_visible)) {
        sharing_runs_.insert(other->definition.config().name());
      }
      std::erase_if(rows, is_visible);
    }
    return absl::OkStatus();
  }

  // Its remaining records are never read, and may hold rows that were retracted.
  absl::Status EraseDamagedBatch(const store::Segment& segment, int64_t batch_number) {
    for (const Owner* other : others_) {
      if (!GetDataset(*other).IsDamaged(batch_number)) return absl::OkStatus();
    }
    has_erased_rows_ = true;
    const int64_t number = batch_number - segment.first_batch();
    AddChange(keys::MakeBatchRecordKey(segment.id(), number), std::nullopt);
    ABSL_RETURN_IF_ERROR(EraseKeys(keys::MakeFramePrefix(segment.id(), number)));
    return CommitIfFull();
  }

  // Erases the spans and attributes of the episodes that have no row left in any run.
  absl::Status PurgeEpisodes(const Owner& self, const store::Segment& segment) {
    const std::string prefix = keys::MakeSegmentPrefix(segment.id(), keys::kEpisodeKind);
    return store_.ScanRecords<store::EpisodeRecord>(
        prefix, keys::MakePrefixEnd(prefix), [&](const store::EpisodeRecord& record) {
          const int64_t id = record.attributes().episode();
          const auto has_episode = [id](const Owner* owner) {
            return owner->visible_episodes.contains(id);
          };
          if (has_episode(&self) || std::ranges::any_of(others_, has_episode)) {
            return absl::OkStatus();
          }
          store::EpisodeRecord remainder;
          remainder.mutable_attributes()->set_episode(id);
          remainder.set_discarded(record.discarded());
          if (remainder.ByteSizeLong() == record.ByteSizeLong()) return absl::OkStatus();
          for (int64_t number = 0; number < record.closed_span_count(); ++number) {
            AddChange(keys::MakeSpanKey(segment.id(), id, number), std::nullopt);
          }
          AddChange(keys::MakeEpisodeKey(segment.id(), id), remainder.SerializeAsString());
          has_erased_rows_ = true;
          return CommitIfFull();
        });
  }

  absl::Status EraseKeys(const std::string& prefix) {
    return store_.ScanKeys(prefix, keys::MakePrefixEnd(prefix),
                           [&](std::string_view key, int64_t /*value_bytes*/) {
                             AddChange(std::string(key), std::nullopt);
                             return absl::OkStatus();
                           });
  }

  void AddChange(std::string key, std::optional<std::string> value) {
    change_bytes_ += key.size() + (value ? value->size() : 0);
    changes_.emplace_back(std::move(key), std::move(value));
  }

  absl::Status CommitIfFull() {
    return change_bytes_ < kMaxCommitBytes ? absl::OkStatus() : CommitChanges();
  }

  absl::Status CommitChanges() {
    change_bytes_ = 0;
    return commit_([&](Transaction& transaction) {
      for (auto& [key, value] : std::exchange(changes_, {})) {
        if (value) {
          transaction.Put(key, *std::move(value));
        } else {
          transaction.Erase(key);
        }
      }
    });
  }

  const Store& store_;
  const PurgeCommitter commit_;
  std::map<std::string, Owner> owners_;  // By run id.
  std::set<std::string> sharing_runs_;
  v1::PurgeDataResponse response_;

  // Of the current segment.
  std::vector<const Owner*> others_;
  bool has_erased_rows_ = false;
  std::vector<std::pair<std::string, std::optional<std::string>>> changes_;  // nullopt erases.
  size_t change_bytes_ = 0;
};

}  // namespace

absl::StatusOr<v1::PurgeDataResponse> PurgeDataset(const Store& store,
                                                   const store::RunDefinition& run,
                                                   DatasetSnapshot snapshot,
                                                   PurgeCommitter commit) {
  return Purger(store, commit).PurgeRun(run, std::move(snapshot));
}

}  // namespace daggerfleet
