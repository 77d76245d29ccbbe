#include "daggerfleet/server/coordinator/run_manager.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/core/util/uuid.h"
#include "daggerfleet/server/config/run_definition.h"
#include "daggerfleet/server/config/validation.h"
#include "daggerfleet/server/coordinator/run_update.h"
#include "daggerfleet/server/learner/initial_policy.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/segments.h"

namespace daggerfleet {

namespace {

constexpr size_t kMaxNamesInError = 10;

// Returns AlreadyExists unless the spaces are equal, and so are either the resolved configs or the
// users' configs. A request may therefore state a default, or omit one that was stated before.
absl::Status CheckSameDefinition(const store::RunDefinition& existing,
                                 const store::RunDefinition& requested) {
  const absl::Status spaces_status = CheckSameSpaces(
      existing.spaces(), requested.spaces(), absl::StrFormat("run '%s'", existing.config().name()));
  if (!spaces_status.ok()) return absl::AlreadyExistsError(spaces_status.message());
  if (CheckSameConfig(existing.config(), requested.config()).ok()) return absl::OkStatus();
  return CheckSameConfig(existing.user_config(), requested.user_config());
}

absl::StatusOr<store::RunDefinition> ParseDefinition(const v1::CreateRunRequest& request) {
  store::RunDefinition definition;
  *definition.mutable_user_config() = request.config();
  *definition.mutable_spaces() = request.spaces();
  ABSL_RETURN_IF_ERROR(MergeYaml(request.settings(), *definition.mutable_user_config(),
                                 /*include_line_numbers=*/false));
  return ResolveDefinition(std::move(definition));
}

std::string DescribeDamage(const store::RunDefinition& run, const absl::Status& error) {
  return absl::StrFormat("run '%s': %s; stop the server and run `daggerfleet repair`",
                         run.config().name(), error.message());
}

}  // namespace

absl::Status RunManager::LoadRuns(absl::Time now) {
  return store_.ScanEntries(keys::kRunPrefix, keys::MakePrefixEnd(keys::kRunPrefix),
                            [&](const Store::Entry& entry) {
                              if (store::RunDefinition definition;
                                  entry.value.ok() && definition.ParseFromString(*entry.value)) {
                                LoadRun(std::move(definition), now);
                              } else {
                                LogEvent(kError, "run_unreadable", {{"key", entry.key}});
                              }
                              return absl::OkStatus();
                            });
}

void RunManager::ReloadFailedRun(std::string_view run_id, const absl::Status& error,
                                 absl::Time now) {
  std::erase_if(runs_by_name_, [&](const auto& entry) {
    Run& run = *entry.second;
    if (run.definition().id() != run_id) return false;
    run.Close(absl::DataLossError(DescribeDamage(run.definition(), error)));
    return true;
  });
  const auto definition =
      Transaction(store_).GetRecord<store::RunDefinition>(keys::MakeDefinitionKey(run_id));
  if (definition.id().empty()) return;
  LoadRun(definition, now);
  runs_by_name_.at(definition.config().name())->Fail(DescribeDamage(definition, error), now);
}

void RunManager::UnloadRuns(const absl::Status& reason) {
  for (const auto& [name, run] : std::exchange(runs_by_name_, {})) run->Close(reason);
  accessed_runs_.clear();
  unreadable_run_ids_.clear();
}

absl::StatusOr<Run*> RunManager::CreateRun(CommitGroup& group, const v1::CreateRunRequest& request,
                                           CreatePermissionCheck check_permission) {
  ABSL_ASSIGN_OR_RETURN(store::RunDefinition definition, ParseDefinition(request));
  v1::RunRequest existing_request;
  existing_request.set_run(definition.config().name());
  const bool is_new = !runs_by_name_.contains(existing_request.run());
  ABSL_RETURN_IF_ERROR(check_permission(existing_request.run(), is_new));
  if (is_new || !request.exist_ok()) return StoreNewRun(group, std::move(definition), {});
  ABSL_ASSIGN_OR_RETURN(Run* const existing, FindRun(existing_request));
  ABSL_RETURN_IF_ERROR(CheckSameDefinition(existing->definition(), definition));
  return existing;
}

absl::StatusOr<Run*> RunManager::UpdateRun(CommitGroup& group,
                                           const v1::UpdateRunRequest& request) {
  ABSL_ASSIGN_OR_RETURN(Run* const run, FindRun(request.run()));
  ABSL_ASSIGN_OR_RETURN(const SettingsUpdate update,
                        MergeSettings(run->definition(), run->state(), request.settings()));
  if (update.is_empty) return run;
  if (update.changes.weights || update.changes.optimizer) {
    ABSL_RETURN_IF_ERROR(training_memory().CheckRunFits(update.definition));
  }
  ABSL_RETURN_IF_ERROR(run->UpdateSettings(group, update));
  return run;
}

absl::StatusOr<Run*> RunManager::SetInitialModel(CommitGroup& group, const v1::RunRequest& request,
                                                 const v1::Config::Model& model) {
  ABSL_ASSIGN_OR_RETURN(Run* const run, FindRun(request));
  SettingsUpdate update{.definition = run->definition()};
  *update.definition.mutable_initial_model() = model;
  ABSL_ASSIGN_OR_RETURN(update.definition, ResolveDefinition(std::move(update.definition)));
  *update.definition.mutable_config()->mutable_rounds() = run->definition().config().rounds();
  ABSL_RETURN_IF_ERROR(run->UpdateSettings(group, update));
  return run;
}

absl::StatusOr<Run*> RunManager::ForkRun(CommitGroup& group, const v1::ForkRunRequest& request) {
  ABSL_ASSIGN_OR_RETURN(Run* const source, FindRun(request.source()));
  store::RunDefinition renamed = source->definition();
  renamed.mutable_user_config()->set_name(request.name());
  renamed.clear_revision();
  // A fork has no weights to keep, so its default model follows its own budget.
  store::RunState progress;
  *progress.mutable_status() = source->state().status();
  progress.mutable_status()->clear_versions();
  ABSL_ASSIGN_OR_RETURN(SettingsUpdate update,
                        MergeSettings(renamed, progress, request.settings()));
  ABSL_ASSIGN_OR_RETURN(std::optional<std::string> initial_policy,
                        group.transaction.TryGet(MakeInitialPolicyKey(renamed.id())));
  ABSL_ASSIGN_OR_RETURN(Run* const fork, StoreNewRun(group, std::move(update.definition),
                                                     MakeForkState(source->state())));
  source->ShareDataset(group, *fork);
  if (initial_policy) {
    group.transaction.Put(MakeInitialPolicyKey(fork->definition().id()),
                          *std::move(initial_policy));
  }
  return fork;
}

absl::StatusOr<Run*> RunManager::FindRun(const v1::RunRequest& request,
                                         std::string_view token_scope) {
  ABSL_ASSIGN_OR_RETURN(Run* const run, LookUpRun(request, token_scope));
  if (IsUnreadable(*run)) return absl::DataLossError(run->state().status().reason());
  accessed_runs_.insert(run);
  return run;
}

absl::StatusOr<Run*> RunManager::LookUpRun(const v1::RunRequest& request,
                                           std::string_view token_scope) {
  // The name is truncated for error messages, to a length that still matches no run.
  const std::string_view name = std::string_view(request.run()).substr(0, kMaxNameBytes + 1);
  const auto entry = runs_by_name_.find(name);
  Run* const run = entry == runs_by_name_.end() ? nullptr : entry->second.get();
  if (!request.id().empty() && (run == nullptr || run->definition().id() != request.id())) {
    return absl::NotFoundError(absl::StrFormat("run '%s' was deleted", name));
  }
  if (run != nullptr) {
    last_accessed_run_id_ = run->definition().id();
    return run;
  }
  if (!token_scope.empty()) {
    return absl::NotFoundError(absl::StrFormat("no run is named '%s'", name));
  }
  const std::vector<std::string_view> names(
      std::from_range, runs_by_name_ | std::views::keys | std::views::take(kMaxNamesInError));
  return absl::NotFoundError(
      absl::StrFormat("no run is named '%s'; the server has %s%s", name,
                      names.empty() ? "none" : absl::StrJoin(names, ", "),
                      runs_by_name_.size() > kMaxNamesInError ? ", ..." : ""));
}

absl::Status RunManager::DeleteRun(CommitGroup& group, const v1::RunRequest& request) {
  ABSL_RETURN_IF_ERROR(LookUpRun(request, /*token_scope=*/"").status());
  std::unique_ptr<Run> run = std::move(runs_by_name_.extract(request.run()).mapped());
  unreadable_run_ids_.erase(run->definition().id());
  ReleaseDataset(group.transaction, run->definition().id());
  group.transaction.Erase(keys::MakeDefinitionKey(run->definition().id()));
  group.transaction.ErasePrefix(keys::MakeDataPrefix(run->definition().id()));
  // Unavailable makes the workers reconnect, because a failed commit brings the run back.
  run->Close(absl::UnavailableError(absl::StrFormat("run '%s' was deleted", request.run())));
  // Keeps the run alive until the end of the group.
  group.RunAfterCommit([run = std::move(run)] {});
  return absl::OkStatus();
}

v1::ListRunsResponse RunManager::ListRuns() const {
  v1::ListRunsResponse response;
  for (const auto& [name, run] : runs_by_name_) {
    v1::Run& description = *response.add_runs() = run->Describe();
    description.clear_spaces();
  }
  return response;
}

void RunManager::QuarantineRecords(CommitGroup& group, std::span<const std::string> damaged_keys) {
  for (const auto& [name, run] : runs_by_name_) {
    if (IsUnreadable(*run)) continue;
    for (const std::string& key : damaged_keys) {
      if (!key.starts_with(keys::kSegmentPrefix)) continue;
      run->ingest().QuarantineRecord(group, key);
      accessed_runs_.insert(run.get());
    }
    group.EndPart(run->definition().id());
  }
}

void RunManager::AdvanceRuns(CommitGroup& group) {
  for (const auto& [name, run] : runs_by_name_) {
    if (IsUnreadable(*run) || (!run->IsActive() && !accessed_runs_.contains(run.get()))) continue;
    run->Advance(group);
    group.EndPart(run->definition().id());
  }
  accessed_runs_.clear();
}

void RunManager::SaveCheckpoints(CommitGroup& group) {
  for (const auto& [name, run] : runs_by_name_) {
    run->training().SaveCheckpoint(group);
    group.EndPart(run->definition().id());
  }
}

bool RunManager::HasActiveRun() const {
  return std::ranges::any_of(runs_by_name_ | std::views::values, &Run::IsActive);
}

void RunManager::LoadRun(store::RunDefinition definition, absl::Time now) {
  Transaction reader(store_);
  auto state = reader.GetRecord<store::RunState>(keys::MakeStateKey(definition.id()));
  const absl::Status status = reader.EndPart();
  if (status.ok()) {
    AddRun(std::move(definition), std::move(state), now);
    return;
  }
  unreadable_run_ids_.insert(definition.id());
  AddRun(definition, {}, now).Fail(DescribeDamage(definition, status), now);
}

absl::StatusOr<Run*> RunManager::StoreNewRun(CommitGroup& group, store::RunDefinition definition,
                                             store::RunState state) {
  const std::string name = definition.config().name();
  if (runs_by_name_.contains(name)) {
    return absl::AlreadyExistsError(absl::StrFormat("run '%s' already exists", name));
  }
  if (std::ssize(runs_by_name_) >= kMaxRuns) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("the server has reached its limit of %d runs; delete one first", kMaxRuns));
  }
  ABSL_RETURN_IF_ERROR(training_memory().CheckRunFits(definition));
  group.RunAfterCommit([name] { LogEvent(kInfo, "run_created", {{"run", name}}); });
  last_accessed_run_id_ = GenerateUuid();
  definition.set_id(last_accessed_run_id_);
  group.transaction.PutRecord(keys::MakeDefinitionKey(definition.id()), definition);
  group.transaction.PutRecord(keys::MakeStateKey(definition.id()), state);
  return &AddRun(std::move(definition), std::move(state), group.now);
}

Run& RunManager::AddRun(store::RunDefinition definition, store::RunState state, absl::Time now) {
  std::unique_ptr<Run>& run = runs_by_name_[definition.config().name()];
  run = std::make_unique<Run>(dependencies_, std::move(definition), std::move(state), now);
  return *run;
}

}  // namespace daggerfleet
