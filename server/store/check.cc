#include "daggerfleet/server/store/check.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/store/dataset_check.h"
#include "daggerfleet/server/store/keys.h"

namespace daggerfleet {
namespace {

// Checks the records of one run, and adds its totals and its damage to a report.
class RunChecker {
 public:
  RunChecker(const Store& store, const store::RunDefinition& run,
             absl::FunctionRef<bool()> should_continue, v1::CheckResponse& report)
      : store_(store), run_(run), should_continue_(should_continue), report_(report) {}

  absl::Status CheckRun() {
    ABSL_RETURN_IF_ERROR(ValidateSpaces(run_.spaces()));
    const absl::StatusOr<std::optional<std::string>> state =
        store_.Get(keys::MakeStateKey(run_.id()));
    if (!state.ok()) return RecordDamage("the run state", state.status());
    if (!state_.ParseFromString(state->value_or(""))) {
      return RecordDamage("the run state", absl::DataLossError("cannot parse it"));
    }
    ABSL_RETURN_IF_ERROR(CheckBatches());
    ABSL_RETURN_IF_ERROR(CheckOwnRecords());
    ABSL_RETURN_IF_ERROR(CheckVersionRecords());
    ABSL_RETURN_IF_ERROR(CheckPolicyFiles());
    report_.set_runs(report_.runs() + 1);
    report_.set_batches(report_.batches() + state_.batch_count());
    report_.set_steps(report_.steps() + state_.status().steps());
    report_.set_labels(report_.labels() + state_.status().labels());
    report_.set_policies(report_.policies() + state_.retained_versions_size());
    return absl::OkStatus();
  }

 private:
  // Returns `error` unless it is DataLoss.
  absl::Status RecordDamage(std::string_view description, const absl::Status& error) {
    if (!absl::IsDataLoss(error)) return error;
    report_.add_quarantined(
        absl::StrFormat("run '%s': %s: %s", run_.config().name(), description, error.message()));
    if (!IsKnownDamage(error)) report_.set_newly_damaged(report_.newly_damaged() + 1);
    return absl::OkStatus();
  }

  absl::Status CheckBatches() {
    ABSL_ASSIGN_OR_RETURN(const DatasetCheckResult result,
                          CheckDataset(store_, run_, state_, should_continue_));
    for (const std::string& description : result.damaged) {
      report_.add_quarantined(absl::StrFormat("run '%s': %s", run_.config().name(), description));
    }
    const int64_t new_count = std::ssize(result.damaged) - state_.damaged_batches_size();
    report_.set_newly_damaged(report_.newly_damaged() + std::max<int64_t>(new_count, 0));
    return absl::OkStatus();
  }

  // Reads every value under the run's prefix: its checkpoint, policies, streams and so on.
  absl::Status CheckOwnRecords() {
    const std::string prefix = keys::MakeDataPrefix(run_.id());
    const std::string stream_prefix = keys::MakeStreamKey(run_.id(), /*stream_id=*/"");
    return store_.ScanEntries(prefix, keys::MakePrefixEnd(prefix), [&](const Store::Entry& entry) {
      if (!should_continue_()) return absl::CancelledError();
      const std::string_view name = entry.key.substr(prefix.size());
      if (!entry.value.ok()) return RecordDamage(name, entry.value.status());
      const bool is_malformed = (entry.key.starts_with(stream_prefix) &&
                                 !store::StreamRecord().ParseFromString(*entry.value)) ||
                                (entry.key == keys::MakeCheckpointKey(run_.id()) &&
                                 !store::Checkpoint().ParseFromString(*entry.value));
      return is_malformed ? RecordDamage(name, absl::DataLossError("cannot parse it"))
                          : absl::OkStatus();
    });
  }

  absl::Status CheckVersionRecords() const {
    int64_t version_count = 0;
    const auto validate_number = [&](const Store::Entry& entry) {
      store::VersionRecord record;
      ++version_count;
      if (!entry.value.ok()) return absl::OkStatus();  // CheckOwnRecords() has recorded it.
      if (record.ParseFromString(*entry.value) && record.version().number() == version_count) {
        return absl::OkStatus();
      }
      return absl::DataLossError(absl::StrFormat("expected version number %d, got %d",
                                                 version_count, record.version().number()));
    };
    const std::string prefix = keys::MakeDataPrefix(run_.id()) + "version/";
    ABSL_RETURN_IF_ERROR(store_.ScanEntries(prefix, keys::MakePrefixEnd(prefix), validate_number));
    if (version_count == state_.status().versions()) return absl::OkStatus();
    return absl::DataLossError(
        absl::StrFormat("the run state counts %d versions, but the store has %d",
                        state_.status().versions(), version_count));
  }

  absl::Status CheckPolicyFiles() const {
    for (const int64_t version : ListStoredPolicies(state_)) {
      const std::string description = absl::StrCat("the policy file of version ", version);
      absl::StatusOr<std::optional<std::string>> onnx =
          store_.Get(keys::MakePolicyKey(run_.id(), version));
      if (!onnx.ok()) continue;  // CheckOwnRecords() has recorded it.
      if (!onnx->has_value()) return absl::DataLossError(description + " is missing");
      ABSL_RETURN_IF_ERROR(PrefixError(description, Policy::FromBytes(std::move(**onnx)).status()));
    }
    return absl::OkStatus();
  }

  const Store& store_;
  const store::RunDefinition& run_;
  absl::FunctionRef<bool()> should_continue_;
  v1::CheckResponse& report_;
  store::RunState state_;
};

}  // namespace

std::set<int64_t> ListStoredPolicies(const store::RunState& state) {
  std::set<int64_t> versions(state.retained_versions().begin(), state.retained_versions().end());
  versions.insert({state.status().versions(), state.status().best(), state.status().stable()});
  versions.erase(0);  // An unset alias.
  return versions;
}

absl::StatusOr<v1::CheckResponse> CheckStore(const Store& store,
                                             absl::FunctionRef<bool()> should_continue) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> corrected_files, store.VerifyChecksums());
  const std::unique_ptr<const Store> snapshot = store.CreateSnapshot();
  v1::CheckResponse report;
  report.set_format(kStoreFormat);
  report.mutable_corrected()->Assign(corrected_files.begin(), corrected_files.end());

  std::set<std::string, std::less<>> data_prefixes;
  const auto check_run = [&](const store::RunDefinition& run) {
    data_prefixes.insert(keys::MakeDataPrefix(run.id()));
    const absl::Status status =
        PrefixError(absl::StrFormat("run '%s'", run.config().name()),
                    RunChecker(*snapshot, run, should_continue, report).CheckRun());
    return status.ok() || absl::IsCancelled(status) ? status
                                                    : absl::DataLossError(status.message());
  };
  ABSL_RETURN_IF_ERROR(snapshot->ScanRecords<store::RunDefinition>(
      keys::kRunPrefix, keys::MakePrefixEnd(keys::kRunPrefix), check_run));

  // A segment without a run belongs to an import that is in progress.
  const auto check_key = [&](std::string_view key, int64_t value_bytes) {
    report.set_bytes(report.bytes() + std::ssize(key) + value_bytes);
    if (key.starts_with(keys::kDataPrefix) &&
        !data_prefixes.contains(key.substr(0, key.find('/', sizeof(keys::kDataPrefix)) + 1))) {
      return absl::DataLossError(absl::StrCat("the key ", key, " belongs to no run"));
    }
    return should_continue() ? absl::OkStatus() : absl::CancelledError();
  };
  ABSL_RETURN_IF_ERROR(snapshot->ScanKeys("", "\xff", check_key));
  return report;
}

}  // namespace daggerfleet
