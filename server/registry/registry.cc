#include "daggerfleet/server/registry/registry.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/policy/score.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/registry/loss.h"
#include "daggerfleet/server/store/keys.h"

namespace daggerfleet {
namespace {

// The number of times that `stable` can be rolled back.
constexpr int kMaxStableHistory = 10;
// Imported demonstrations replace a first round of the default size if they have this many labels.
constexpr int64_t kMinDemonstrationLabels = 100;

}  // namespace

void Registry::PublishVersion(store::VersionRecord record, std::string onnx, bool has_lower_loss) {
  v1::RunStatus& status = *state_.mutable_status();
  v1::Version& version = *record.mutable_version();
  if (!onnx.empty())
    transaction_.Put(keys::MakePolicyKey(run_.id(), version.number()), std::move(onnx));
  status.set_versions(version.number());
  state_.add_retained_versions(version.number());
  record.set_has_lower_loss(has_lower_loss);
  const bool is_final_fit = status.phase() != v1::RunStatus::COLLECTING && state_.consolidated();
  if (version.number() == state_.initial_version()) {
    if (!GetVersionRecord(GetIncumbentVersion()).version().has_selection()) {
      state_.set_incumbent_version(version.number());
      SetBestVersion(version);
    }
  } else if (is_final_fit || version.labels() >= ComputeRequiredLabels()) {
    state_.set_withholds_versions(false);
  } else if (version.number() == state_.initial_version() + 1) {
    state_.set_withholds_versions(true);
  }
  if (status.best() == 0 || IsOutdated(status.best()) ||
      (has_lower_loss && GetIncumbentVersion() == 0)) {
    SetBestVersion(version);
  }
  const std::optional<double> on_policy_loss =
      ComputeMeanLoss(state_.on_policy_errors(), state_.action_scale());
  // The status reports the training loss until RecordOnPolicyErrors() has an on-policy loss.
  if (!status.has_loss() || !on_policy_loss) status.set_loss(version.loss());
  if (on_policy_loss) {
    // Regret as in Ross et al. (2011), with the newest version as the best policy in hindsight.
    status.set_regret(*on_policy_loss - version.loss());
    version.set_regret(status.regret());
  }
  PutVersionRecord(version.number(), record);
  PrunePolicyFiles();
}

void Registry::RecordOnPolicyErrors(const v1::Batch& batch) {
  const std::string_view proposals = GetColumnBytes(batch, "proposal");
  if (proposals.empty()) return;
  const std::string_view labels = GetColumnBytes(batch, "label");
  const std::string_view masked = GetColumnBytes(batch, "masked");
  const v1::Field& action_field = run_.spaces().action();
  const int64_t row_size = GetRowSize(action_field);
  const int64_t mask_row_size = masked.empty() ? 0 : GetElementCount(action_field);
  const FlagColumn labelled(batch, "labelled");
  const ScalarColumn<int64_t> versions(batch, "version");
  std::map<int64_t, store::VersionRecord> records;
  for (int64_t row = 0; row < batch.rows(); ++row) {
    const int64_t number = versions[row];
    if (!labelled[row] || number < 1 || number > state_.status().versions()) continue;
    const auto [entry, inserted] = records.try_emplace(number);
    if (inserted) entry->second = GetVersionRecord(number);
    for (store::ErrorSums* errors :
         {entry->second.mutable_on_policy_errors(), state_.mutable_on_policy_errors()}) {
      AccumulateErrors(action_field, proposals.substr(row * row_size, row_size),
                       labels.substr(row * row_size, row_size),
                       masked.substr(row * mask_row_size, mask_row_size), *errors);
    }
  }
  // In ascending order, so the status ends with the loss of the batch's newest version.
  for (const auto& [number, record] : records) {
    PutVersionRecord(number, record);
    if (const auto loss = ComputeMeanLoss(record.on_policy_errors(), state_.action_scale())) {
      state_.mutable_status()->set_loss(*loss);
    }
  }
}

store::VersionRecord Registry::AddSelectionResults(int64_t number,
                                                   std::span<const v1::EpisodeResult> results) {
  store::VersionRecord record = GetVersionRecord(number);
  record.mutable_selection_results()->Add(results.begin(), results.end());
  *record.mutable_version()->mutable_selection() =
      SummarizeEpisodes({record.selection_results().begin(), record.selection_results().end()});
  PutVersionRecord(number, record);
  return record;
}

int64_t Registry::GetIncumbentVersion() const {
  if (state_.incumbent_version() != 0) return state_.incumbent_version();
  // Earlier releases did not store the incumbent.
  const int64_t best = state_.status().best();
  return !IsOutdated(best) && GetVersionRecord(best).version().has_selection() ? best : 0;
}

void Registry::SetIncumbentVersion(int64_t number) {
  state_.set_incumbent_version(number);
  SetBestVersion(GetVersionRecord(number).version());
}

void Registry::DefendBestVersion() {
  const int64_t best = state_.status().best();
  if (best != 0 && !IsOutdated(best)) state_.set_incumbent_version(best);
}

void Registry::ClearReachedTarget() {
  const int64_t number = GetIncumbentVersion();
  if (number == 0) return;
  store::VersionRecord record = GetVersionRecord(number);
  record.clear_reaches_target();
  PutVersionRecord(number, record);
}

void Registry::ClearSelectionResults() {
  for (const int64_t number : {GetIncumbentVersion(), state_.status().best(),
                               state_.initial_version(), state_.status().versions()}) {
    if (number == 0) continue;
    store::VersionRecord record = GetVersionRecord(number);
    record.clear_selection_results();
    PutVersionRecord(number, record);
  }
}

void Registry::RecordReachedTarget(int64_t number) {
  store::VersionRecord record = GetVersionRecord(number);
  record.set_reaches_target(true);
  PutVersionRecord(number, record);
  SetIncumbentVersion(number);
}

void Registry::SelectLatestByLoss() {
  const v1::RunStatus& status = state_.status();
  if (status.best() == status.versions() || IsOutdated(status.versions())) return;
  const store::VersionRecord latest = GetVersionRecord(status.versions());
  const bool keeps_initial_policy = status.best() == state_.initial_version() &&
                                    latest.version().labels() < ComputeRequiredLabels();
  if (latest.has_lower_loss() && !latest.version().has_selection() && !keeps_initial_policy) {
    SetBestVersion(latest.version());
  }
}

void Registry::OutdateVersions() {
  const v1::RunStatus& status = state_.status();
  state_.set_last_outdated_version(status.versions());
  if (IsOutdated(state_.incumbent_version())) state_.set_incumbent_version(GetInitialVersion());
  if (status.labels() < ComputeRequiredLabels()) state_.set_withholds_versions(true);
}

void Registry::SetCalibration(int64_t number, const v1::Calibration& calibration) {
  store::VersionRecord record = GetVersionRecord(number);
  v1::Thresholds& thresholds = *record.mutable_version()->mutable_thresholds();
  *thresholds.mutable_calibration() = calibration;
  PutVersionRecord(number, record);
  if (number == state_.status().best()) *state_.mutable_status()->mutable_thresholds() = thresholds;
}

absl::StatusOr<v1::Version> Registry::PromoteVersion(std::string_view name) {
  auto& history = *state_.mutable_stable_history();
  int64_t number = 0;
  if (name == "previous") {
    if (history.empty()) {
      return absl::FailedPreconditionError("the alias stable has no previous version");
    }
    number = *history.rbegin();
    history.RemoveLast();
  } else {
    ABSL_ASSIGN_OR_RETURN(number, ResolveVersion(name));
    const int64_t current_number = state_.status().stable();
    if (current_number != 0 && current_number != number) history.Add(current_number);
    if (history.size() > kMaxStableHistory) history.erase(history.begin());
  }
  state_.mutable_status()->set_stable(number);
  return DescribeVersion(number);
}

absl::StatusOr<int64_t> Registry::ResolveAlias(std::string_view alias) const {
  if (alias == "latest") return state_.status().versions();
  if (alias == "best") return state_.status().best();
  if (alias == "stable") return state_.status().stable();
  return InvalidArgument("expected latest, best or stable, got '%s'", alias);
}

int64_t Registry::GetActingVersion(std::string_view alias) const {
  if (alias == "stable" || !state_.withholds_versions()) return ResolveAlias(alias).value_or(0);
  return GetInitialVersion();
}

absl::StatusOr<int64_t> Registry::ResolveVersion(std::string_view name) const {
  int64_t number = 0;
  if (!absl::SimpleAtoi(name, &number)) {
    const absl::StatusOr<int64_t> alias_target = ResolveAlias(name);
    if (!alias_target.ok()) {
      return InvalidArgument("version: expected latest, best, stable or a number, got '%s'", name);
    }
    number = *alias_target;
    if (name != "stable" && IsOutdated(number) && state_.status().labels() == 0) {
      return absl::NotFoundError(absl::StrFormat(
          "run '%s' has no version '%s': version %d was trained on labels that were all retracted "
          "or discarded",
          run_.config().name(), name, number));
    }
  }
  if (number < 1 || number > state_.status().versions()) {
    return absl::NotFoundError(absl::StrFormat("run '%s' has no version '%s' (it has published %d)",
                                               run_.config().name(), name,
                                               state_.status().versions()));
  }
  if (!IsRetained(number)) {
    return absl::NotFoundError(absl::StrFormat(
        "version %d was pruned: the run keeps the newest %d versions (keep_versions), and those "
        "with aliases",
        number, run_.config().keep_versions()));
  }
  return number;
}

v1::Version Registry::DescribeVersion(int64_t number) const {
  const store::VersionRecord record = GetVersionRecord(number);
  v1::Version version = record.version();
  if (const auto loss = ComputeMeanLoss(record.on_policy_errors(), state_.action_scale())) {
    version.set_own_loss(*loss);
  }
  version.set_pruned(!IsRetained(number));
  for (const char* alias : {"latest", "best", "stable"}) {
    if (ResolveAlias(alias).value_or(0) == number) version.add_aliases(alias);
  }
  return version;
}

store::VersionRecord Registry::GetVersionRecord(int64_t number) const {
  return transaction_.GetRecord<store::VersionRecord>(keys::MakeVersionKey(run_.id(), number));
}

int64_t Registry::ComputeRequiredLabels() const {
  const v1::Config::Rounds& user_rounds = run_.user_config().rounds();
  const int64_t first_labels = run_.config().rounds().first_labels();
  const bool has_default_size = !user_rounds.has_first_labels() && !user_rounds.has_labels();
  return has_default_size && state_.imported_labels() >= kMinDemonstrationLabels
             ? std::min(first_labels, kMinDemonstrationLabels)
             : first_labels;
}

int64_t Registry::GetInitialVersion() const {
  return IsRetained(state_.initial_version()) ? state_.initial_version() : 0;
}

bool Registry::IsOutdated(int64_t number) const {
  return number != 0 && number != state_.initial_version() &&
         number <= state_.last_outdated_version();
}

bool Registry::IsRetained(int64_t number) const {
  return std::ranges::contains(state_.retained_versions(), number);
}

void Registry::PutVersionRecord(int64_t number, const store::VersionRecord& record) {
  transaction_.PutRecord(keys::MakeVersionKey(run_.id(), number), record);
}

void Registry::SetBestVersion(const v1::Version& version) {
  v1::RunStatus& status = *state_.mutable_status();
  if (status.best() == version.number()) return;
  status.set_best(version.number());
  status.clear_evaluation();
  *status.mutable_thresholds() = version.thresholds();
}

void Registry::PrunePolicyFiles() {
  const v1::RunStatus& status = state_.status();
  google::protobuf::erase_if(*state_.mutable_retained_versions(), [&](int64_t number) {
    const bool is_retained =
        number > status.versions() - run_.config().keep_versions() || number == status.best() ||
        number == status.stable() || number == state_.evaluation().version() ||
        number == state_.comparison().version() || number == state_.incumbent_version() ||
        (number == state_.initial_version() && state_.withholds_versions()) ||
        std::ranges::contains(state_.stable_history(), number);
    if (!is_retained) transaction_.Erase(keys::MakePolicyKey(run_.id(), number));
    return !is_retained;
  });
}

}  // namespace daggerfleet
