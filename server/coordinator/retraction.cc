#include "daggerfleet/server/coordinator/retraction.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/coordinator/stream_clock.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/retractions.h"
#include "daggerfleet/server/store/stored_dataset.h"

namespace daggerfleet {

namespace {

constexpr size_t kMaxWorkersInError = 10;
constexpr int kMaxAttempts = 5;

// One attempt to change a run's retractions. Most of it works on a snapshot of the store. The
// commit thread then adds only what has arrived since.
class RetractionChange {
 public:
  explicit RetractionChange(const v1::RetractRequest& request) : request_(request) {}

  // Runs on the commit thread, so that the view matches the run's state.
  void CaptureRun(const Store& store, const Run& run) {
    view_ = store.CreateSnapshot();
    definition_ = run.definition();
    before_ = after_ = run.GetDatasetSnapshot();
  }

  absl::Status ScanEpisodes() {
    ABSL_RETURN_IF_ERROR(request_.has_undo() ? PlanUndo() : PlanRetraction());
    ABSL_ASSIGN_OR_RETURN(const StoredDataset before,
                          StoredDataset::Open(*view_, definition_, before_));
    ABSL_ASSIGN_OR_RETURN(scanned_, StoredDataset::Open(*view_, definition_, after_));
    ABSL_RETURN_IF_ERROR(AddEpisodes(before, -1));
    return AddEpisodes(*scanned_, 1);
  }

  // Runs on the commit thread.
  absl::StatusOr<v1::Retraction> Apply(CommitGroup& group, Run& run) {
    ABSL_RETURN_IF_ERROR(AddNewRecords(group.transaction, run.GetDatasetSnapshot()));
    RowCount total;
    for (const auto& [episode, change] : changes_) {
      total.steps += change.steps;
      total.labels += change.labels;
    }
    retraction_.set_steps(std::abs(total.steps));
    retraction_.set_labels(std::abs(total.labels));
    if (!request_.has_undo()) {
      if (retraction_.steps() == 0) return MakeNoMatchError();
      *after_.retractions.rbegin() = retraction_;
    }
    if (!request_.dry_run()) run.ingest().ApplyRetractions(group, after_.retractions, total);
    return retraction_;
  }

  const std::string& run_id() const { return definition_.id(); }

 private:
  absl::Status PlanUndo() {
    const auto entry = std::ranges::find(after_.retractions, request_.undo(), &v1::Retraction::id);
    if (entry == after_.retractions.end()) {
      return absl::NotFoundError(absl::StrFormat("run '%s' has no retraction %d that is active",
                                                 request_.run().run(), request_.undo()));
    }
    if (entry->purged()) {
      return absl::FailedPreconditionError(
          absl::StrFormat("retraction %d of run '%s' was purged, and cannot be undone",
                          request_.undo(), request_.run().run()));
    }
    retraction_ = *entry;
    after_.retractions.erase(entry);
    return absl::OkStatus();
  }

  absl::Status PlanRetraction() {
    if (std::ranges::count(before_.retractions, false, &v1::Retraction::purged) >=
        kMaxRetractions) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "the run has reached its limit of %d retractions; purge them, or undo some and combine "
          "them into one",
          kMaxRetractions));
    }
    retraction_ = request_.retraction();
    ABSL_RETURN_IF_ERROR(PrepareRetraction(retraction_));
    ABSL_RETURN_IF_ERROR(CheckEpisodesExist());
    retraction_.set_id(before_.retraction_revision + 1);
    retraction_.set_time(GetUnixSeconds());
    retraction_.set_batches(before_.batch_count);
    retraction_.clear_purged();
    *after_.retractions.Add() = retraction_;
    return absl::OkStatus();
  }

  // A mistyped id must not leave the user believing that the episode is hidden.
  absl::Status CheckEpisodesExist() const {
    ABSL_ASSIGN_OR_RETURN(
        const StoredDataset unfiltered,
        StoredDataset::Open(*view_, definition_, {.batch_count = before_.batch_count}));
    for (const int64_t id : retraction_.episodes()) {
      ABSL_ASSIGN_OR_RETURN(const std::optional<StoredEpisode> episode, unfiltered.FindEpisode(id));
      if (!episode) {
        return absl::NotFoundError(absl::StrFormat(
            "run '%s' has no episode %d, so nothing was retracted", request_.run().run(), id));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddEpisodes(const StoredDataset& dataset, int sign) {
    const auto add_episode = [&](const StoredEpisode& episode) {
      RowCount& change = changes_[episode.id];
      change.steps += sign * episode.totals.step_count();
      change.labels += sign * episode.totals.label_count();
      if (workers_.size() < kMaxWorkersInError) workers_.insert(episode.source);
    };
    if (retraction_.episodes().empty()) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<StoredEpisode> episodes, dataset.ReadEpisodes());
      std::ranges::for_each(episodes, add_episode);
    }
    for (const int64_t id : std::set<int64_t>(std::from_range, retraction_.episodes())) {
      ABSL_ASSIGN_OR_RETURN(const std::optional<StoredEpisode> episode, dataset.FindEpisode(id));
      if (episode) add_episode(*episode);
    }
    return absl::OkStatus();
  }

  // Adds the batches that arrived during the scan, and removes the episodes that were discarded.
  absl::Status AddNewRecords(Transaction& transaction, const DatasetSnapshot& current) {
    ABSL_ASSIGN_OR_RETURN(const StoredDataset dataset,
                          StoredDataset::OpenUncommitted(transaction, definition_, current));
    // A new segment may be an import of any size, which the commit thread must not read.
    if (!scanned_ || current.retraction_revision != before_.retraction_revision ||
        current.damaged_batches != before_.damaged_batches ||
        dataset.segments().segments_size() != scanned_->segments().segments_size()) {
      return absl::AbortedError("the run's dataset changed during this request; try again");
    }
    for (int64_t number = before_.batch_count; number < current.batch_count; ++number) {
      ABSL_ASSIGN_OR_RETURN(const StoredBatch batch, dataset.ReadBatch(number));
      const std::vector<bool> hidden =
          ComputeRetractedRows(after_.retractions, number, batch.record);
      const ScalarColumn<int64_t> episode_ids(batch.batch(), "episode");
      const FlagColumn labelled(batch.batch(), "labelled");
      for (int64_t row = 0; row < batch.batch().rows(); ++row) {
        if (hidden[row] == batch.hidden[row] || scanned_->IsDiscarded(episode_ids[row])) continue;
        const int sign = hidden[row] ? -1 : 1;
        RowCount& change = changes_[episode_ids[row]];
        change.steps += sign;
        change.labels += labelled[row] != 0 ? sign : 0;
      }
    }
    for (int64_t number = before_.discard_count; number < current.discard_count; ++number) {
      changes_.erase(
          transaction.GetRecord<store::EpisodeRowCount>(keys::MakeDiscardKey(run_id(), number))
              .episode());
    }
    return absl::OkStatus();
  }

  absl::Status MakeNoMatchError() const {
    const std::string error = absl::StrFormat("no step of run '%s' matches", request_.run().run());
    if (workers_.empty()) return absl::NotFoundError(error);
    return absl::NotFoundError(
        absl::StrFormat("%s; its workers include: %s", error, absl::StrJoin(workers_, ", ")));
  }

  const v1::RetractRequest& request_;
  std::unique_ptr<const Store> view_;
  store::RunDefinition definition_;
  DatasetSnapshot before_;
  DatasetSnapshot after_;
  v1::Retraction retraction_;  // The one that is in only one of the snapshots.
  std::optional<StoredDataset> scanned_;
  // By episode id. The counts are negative for rows that become hidden.
  absl::flat_hash_map<int64_t, RowCount> changes_;
  std::set<std::string> workers_;
};

absl::StatusOr<v1::Retraction> TryRetractRequest(const Store& store, CommitLoop& commit_loop,
                                                 const v1::RetractRequest& request,
                                                 v1::RunRequest& run_request) {
  RetractionChange change(request);
  ABSL_RETURN_IF_ERROR(commit_loop.Read([&](RunManager& runs, CommitGroup&) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const Run* run, runs.FindRun(run_request));
    change.CaptureRun(store, *run);
    return absl::OkStatus();
  }));
  run_request.set_id(change.run_id());
  ABSL_RETURN_IF_ERROR(change.ScanEpisodes());
  v1::Retraction retraction;
  ABSL_RETURN_IF_ERROR(commit_loop.Write([&](RunManager& runs, CommitGroup& group) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Run* const run, runs.FindRun(run_request));
    ABSL_ASSIGN_OR_RETURN(retraction, change.Apply(group, *run));
    return absl::OkStatus();
  }));
  return retraction;
}

}  // namespace

absl::StatusOr<v1::Retraction> ExecuteRetractRequest(const Store& store, CommitLoop& commit_loop,
                                                     const v1::RetractRequest& request) {
  v1::RunRequest run_request = request.run();
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<v1::Retraction> result =
        TryRetractRequest(store, commit_loop, request, run_request);
    if (!absl::IsAborted(result.status()) || attempt == kMaxAttempts) return result;
  }
}

}  // namespace daggerfleet
