#include "daggerfleet/server/store/repair.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>
#include <set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/uuid.h"
#include "daggerfleet/server/store/backup.h"
#include "daggerfleet/server/store/blob_files.h"
#include "daggerfleet/server/store/check.h"
#include "daggerfleet/server/store/dataset_check.h"
#include "daggerfleet/server/store/index_salvage.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/segments.h"

namespace daggerfleet {
namespace {

namespace fs = std::filesystem;

// Makes one run's state agree with the records that remain.
class RunRepairer {
 public:
  RunRepairer(Store& store, const store::RunDefinition& run, std::vector<std::string>& losses)
      : store_(store), run_(run), losses_(losses), transaction_(store) {}

  absl::Status RepairRun() {
    const bool has_state = ReadRecord(keys::MakeStateKey(run_.id()), state_);
    if (!has_state) AddLoss("its state, which was rebuilt from its records");
    const store::RunState original_state = state_;
    ABSL_RETURN_IF_ERROR(RecountDataset(store_, run_, state_));
    const v1::RunStatus& before = original_state.status();
    const v1::RunStatus& after = state_.status();
    if (before.damaged_batches() != after.damaged_batches() || before.steps() != after.steps() ||
        before.labels() != after.labels()) {
      AddLoss(absl::StrFormat(
          "%d damaged batches; it has %d of its %d steps, and %d of its %d labels",
          after.damaged_batches(), after.steps(), before.steps(), after.labels(), before.labels()));
    }
    ABSL_RETURN_IF_ERROR(RepairOwnRecords(/*adopts_policies=*/!has_state));
    RepairVersions();
    if (state_.SerializeAsString() != original_state.SerializeAsString() && has_state &&
        !has_loss_) {
      AddLoss("its counters, which were recomputed");
    }
    transaction_.PutRecord(keys::MakeStateKey(run_.id()), state_);
    return transaction_.Commit();
  }

 private:
  // Returns false, with an empty `record`, if it is missing or damaged.
  bool ReadRecord(const std::string& key, google::protobuf::MessageLite& record) const {
    const std::optional<std::string> value = store_.Get(key).value_or(std::nullopt);
    if (value && record.ParseFromString(*value)) return true;
    record.Clear();
    return false;
  }

  void AddLoss(std::string_view description) {
    losses_.push_back(absl::StrFormat("run '%s': %s", run_.config().name(), description));
    has_loss_ = true;
  }

  // Erases the damaged values, and extends the state to the versions that it does not know.
  absl::Status RepairOwnRecords(bool adopts_policies) {
    const std::string prefix = keys::MakeDataPrefix(run_.id());
    return store_.ScanEntries(prefix, keys::MakePrefixEnd(prefix), [&](const Store::Entry& entry) {
      const std::string key(entry.key);
      const std::string name = key.substr(prefix.size());
      int64_t number = 0;
      const bool has_number = absl::SimpleAtoi(name.substr(name.find('/') + 1), &number);
      const bool is_policy = has_number && key == keys::MakePolicyKey(run_.id(), number);
      if (is_policy && adopts_policies) state_.add_retained_versions(number);
      if (has_number && key == keys::MakeVersionKey(run_.id(), number)) {
        state_.mutable_status()->set_versions(std::max(state_.status().versions(), number));
      }
      if (entry.value.ok() || IsKnownDamage(entry.value.status())) return absl::OkStatus();
      AddLoss(absl::StrCat(name, ": ", entry.value.status().message()));
      is_policy ? transaction_.PutDamaged(key) : transaction_.Erase(key);
      return absl::OkStatus();
    });
  }

  void RepairVersions() {
    for (int64_t version = 1; version <= state_.status().versions(); ++version) {
      store::VersionRecord record;
      if (ReadRecord(keys::MakeVersionKey(run_.id(), version), record)) continue;
      AddLoss(absl::StrCat("the scores of version ", version));
      record.mutable_version()->set_number(version);
      transaction_.PutRecord(keys::MakeVersionKey(run_.id(), version), record);
    }
    for (const int64_t version : ListStoredPolicies(state_)) {
      const std::string key = keys::MakePolicyKey(run_.id(), version);
      if (const auto file = store_.Get(key); !file.ok() || file->has_value()) continue;
      AddLoss(absl::StrCat("the policy file of version ", version));
      transaction_.PutDamaged(key);
    }
  }

  Store& store_;
  const store::RunDefinition& run_;
  std::vector<std::string>& losses_;
  Transaction transaction_;
  store::RunState state_;
  bool has_loss_ = false;
};

// Returns the runs, and erases the records of those whose definition is lost.
absl::StatusOr<std::vector<store::RunDefinition>> SalvageDefinitions(
    Store& store, std::vector<std::string>& losses) {
  Transaction transaction(store);
  std::vector<store::RunDefinition> runs;
  std::set<std::string, std::less<>> known_prefixes;
  const auto add_run = [&](const Store::Entry& entry) {
    if (store::RunDefinition run; entry.value.ok() && run.ParseFromString(*entry.value)) {
      known_prefixes.insert(keys::MakeDataPrefix(run.id()));
      runs.push_back(std::move(run));
    } else {
      transaction.Erase(std::string(entry.key));
    }
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(
      store.ScanEntries(keys::kRunPrefix, keys::MakePrefixEnd(keys::kRunPrefix), add_run));
  const auto erase_orphan = [&](std::string_view key, int64_t /*value_bytes*/) {
    const std::string prefix(GetBlobGroup(key));
    if (prefix.empty() || !known_prefixes.insert(prefix).second) return absl::OkStatus();
    std::string run_id = prefix.substr(std::string_view(keys::kDataPrefix).size());
    run_id.pop_back();
    losses.push_back(absl::StrCat("the run with id ", run_id, ", whose definition is unreadable"));
    ReleaseDataset(transaction, run_id);
    transaction.EndPart().IgnoreError();  // Its segment list may be lost too.
    transaction.ErasePrefix(prefix);
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(
      store.ScanKeys(keys::kDataPrefix, keys::MakePrefixEnd(keys::kDataPrefix), erase_orphan));
  ABSL_RETURN_IF_ERROR(transaction.Commit());
  return runs;
}

// `report.lost` must describe what the index has lost.
absl::Status RepairRecords(const fs::path& data_directory, RepairReport& report) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Store> store, Store::Open(data_directory));
  if (!report.lost.empty()) {
    // A revocation may be among the lost records.
    Transaction transaction(*store);
    transaction.Put(kUnverifiedTokensKey, "");
    ABSL_RETURN_IF_ERROR(transaction.Commit());
  }
  ABSL_ASSIGN_OR_RETURN(const auto runs, SalvageDefinitions(*store, report.lost));
  for (const store::RunDefinition& run : runs) {
    ABSL_RETURN_IF_ERROR(PrefixError(absl::StrFormat("run '%s'", run.config().name()),
                                     RunRepairer(*store, run, report.lost).RepairRun()));
  }
  ABSL_ASSIGN_OR_RETURN(report.contents, CheckStore(*store));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RepairReport> RepairStore(const fs::path& data_directory) {
  const fs::path database_directory = data_directory / kDatabaseDirectory;
  ABSL_ASSIGN_OR_RETURN(const auto lock, DatabaseLock::Acquire(database_directory));
  // It holds the new store until the swap, and the original after it.
  const fs::path work_directory =
      data_directory /
      absl::StrCat("before-repair-",
                   absl::FormatTime("%Y%m%d-%H%M%S-", absl::Now(), absl::UTCTimeZone()),
                   GenerateUuid().substr(0, 4));
  ABSL_RETURN_IF_ERROR(CreatePrivateDirectory(work_directory));
  std::error_code ignored_error;
  absl::Cleanup remove_work_directory = [&] { fs::remove_all(work_directory, ignored_error); };

  const fs::path scratch_directory = work_directory / "scratch";
  const fs::path new_directory = work_directory / kDatabaseDirectory;
  ABSL_ASSIGN_OR_RETURN(FileCorrections corrections,
                        SalvageIndex(database_directory, scratch_directory, new_directory));
  fs::remove_all(scratch_directory, ignored_error);
  RepairReport report{.lost = std::move(corrections.lost)};
  ABSL_RETURN_IF_ERROR(RepairRecords(work_directory, report));
  report.contents.mutable_corrected()->Add(corrections.corrected.begin(),
                                           corrections.corrected.end());
  if (report.lost.empty() && report.contents.corrected().empty()) return report;

  if (renameat2(AT_FDCWD, new_directory.c_str(), AT_FDCWD, database_directory.c_str(),
                RENAME_EXCHANGE) != 0) {
    return absl::ErrnoToStatus(errno, "cannot replace " + database_directory.string());
  }
  std::move(remove_work_directory).Cancel();
  report.original_directory = work_directory;
  ABSL_RETURN_IF_ERROR(SyncParentDirectory(new_directory));
  ABSL_RETURN_IF_ERROR(SyncParentDirectory(database_directory));
  return report;
}

}  // namespace daggerfleet
