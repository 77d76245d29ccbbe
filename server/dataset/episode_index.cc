#include "daggerfleet/server/dataset/episode_index.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/server/dataset/batch_reading.h"

namespace daggerfleet {
namespace {

int64_t GetFirstRowId(const StoredEpisode& episode) { return episode.spans.front().first_row_id(); }

// The lists of batches are the only part of a record that grows with its number of rows.
void ReleaseBatchLists(StoredEpisode& episode) {
  for (store::Span& span : episode.spans) std::string().swap(*span.mutable_batches());
}

}  // namespace

absl::Status EpisodeIndex::CatchUp(const StoredDataset& dataset) {
  std::optional<std::vector<int64_t>> changed_ids;
  if (snapshot_) {
    if (!IsNewerSnapshot(dataset.snapshot(), *snapshot_)) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(changed_ids, dataset.ListChangedEpisodes(*snapshot_));
  }
  if (changed_ids) {
    ABSL_RETURN_IF_ERROR(ReplaceEpisodes(dataset, *changed_ids));
  } else {
    ABSL_ASSIGN_OR_RETURN(episodes_, dataset.ReadEpisodes());
    std::ranges::for_each(episodes_, ReleaseBatchLists);
    indices_.clear();
    IndexEpisodes(0);
  }
  snapshot_ = dataset.snapshot();
  return absl::OkStatus();
}

absl::Status EpisodeIndex::ReplaceEpisodes(const StoredDataset& dataset,
                                           const std::vector<int64_t>& ids) {
  std::vector<StoredEpisode> records;
  for (const int64_t id : ids) {
    ABSL_ASSIGN_OR_RETURN(std::optional<StoredEpisode> record, dataset.FindEpisode(id));
    if (!record) continue;
    ReleaseBatchLists(*record);
    records.push_back(*std::move(record));
  }
  // Changes mostly concern the newest episodes, so only the tail of the list is sorted again.
  int64_t first_index = std::ssize(episodes_);
  for (const StoredEpisode& record : records) {
    first_index = std::min(
        first_index, std::ranges::lower_bound(episodes_, GetFirstRowId(record), {}, GetFirstRowId) -
                         episodes_.begin());
  }
  for (const int64_t id : ids) {
    if (const auto entry = indices_.extract(id)) {
      first_index = std::min(first_index, entry.mapped());
    }
  }
  const auto outdated =
      std::remove_if(episodes_.begin() + first_index, episodes_.end(),
                     [&](const StoredEpisode& episode) { return !indices_.contains(episode.id); });
  episodes_.erase(outdated, episodes_.end());
  const int64_t unchanged_count = std::ssize(episodes_);
  std::ranges::sort(records, {}, GetFirstRowId);
  episodes_.append_range(records | std::views::as_rvalue);
  std::ranges::inplace_merge(episodes_.begin() + first_index, episodes_.begin() + unchanged_count,
                             episodes_.end(), {}, GetFirstRowId);
  IndexEpisodes(first_index);
  return absl::OkStatus();
}

void EpisodeIndex::IndexEpisodes(int64_t first_index) {
  for (int64_t i = first_index; i < std::ssize(episodes_); ++i) indices_[episodes_[i].id] = i;
}

}  // namespace daggerfleet
