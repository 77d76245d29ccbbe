#include "daggerfleet/server/dataset/window_index.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/server/dataset/batch_reading.h"

namespace daggerfleet {

void WindowIndex::AddLabel(RowId id) {
  label_positions_.push_back(std::ssize(row_ids_));
  row_ids_.push_back(id);
}

bool WindowIndex::CoversWindows(WindowLengths lengths) const {
  if (lengths.past == 1 && lengths.future == 1) return true;
  return linked_label_count_ == label_count() && lengths.past <= lengths_.past &&
         lengths.future <= lengths_.future;
}

void WindowIndex::ClearLinks() {
  std::ranges::fill(links_, Links{});
  linked_label_count_ = 0;
}

absl::Status WindowIndex::LinkWindows(const StoredDataset& dataset, WindowLengths lengths,
                                      StepLoader load) {
  if (CoversWindows(lengths)) return absl::OkStatus();
  if (lengths.past > lengths_.past || lengths.future > lengths_.future) {
    lengths_ = {.past = std::max(lengths.past, lengths_.past),
                .future = std::max(lengths.future, lengths_.future)};
    linked_label_count_ = 0;
  }
  IndexNewRows();
  absl::btree_set<int64_t> batch_numbers;
  for (const int64_t position : std::span(label_positions_).subspan(linked_label_count_)) {
    batch_numbers.insert(row_ids_[position].batch_number);
  }
  Walks walks;
  while (!batch_numbers.empty()) {
    const int64_t number = batch_numbers.extract(std::prev(batch_numbers.end())).value();
    ABSL_ASSIGN_OR_RETURN(const StoredBatch batch, dataset.ReadBatch(number));
    ABSL_RETURN_IF_ERROR(WalkBatch(dataset, batch, load, walks, batch_numbers));
  }
  linked_label_count_ = label_count();
  return absl::OkStatus();
}

absl::Status WindowIndex::WalkBatch(const StoredDataset& dataset, const StoredBatch& batch,
                                    StepLoader load, Walks& walks,
                                    absl::btree_set<int64_t>& batch_numbers) {
  const ScalarColumn<int64_t> episode_ids(batch.batch(), "episode");
  const ScalarColumn<int32_t> steps(batch.batch(), "step");
  const FlagColumn labelled(batch.batch(), "labelled");
  const int64_t first_new_position = label_positions_[linked_label_count_];
  const int64_t max_distance = std::max(lengths_.past, lengths_.future) - 1;
  std::vector<std::pair<RowId, RowId>> adjacent_rows;  // The earlier row is first.
  std::vector<int64_t> missing_rows;
  absl::flat_hash_set<int64_t> visited_episode_ids;

  for (const int64_t row : batch.ListVisibleRows() | std::views::reverse) {
    const RowId id{.batch_number = batch.number, .row = row};
    const int64_t position = FindPosition(id);
    const bool is_label = labelled[row] != 0 && position != kNoPosition;
    if (const auto entry = walks.find(episode_ids[row]); entry != walks.end()) {
      Walk& walk = entry->second;
      const int64_t distance = ++walk.label_distance;
      const bool is_adjacent = int64_t{steps[row]} + 1 == walk.step;
      if (is_adjacent && distance < lengths_.past) {
        adjacent_rows.emplace_back(id, walk.row);
        if (position == kNoPosition) missing_rows.push_back(row);
      }
      if (is_adjacent && is_label) {
        links_[position].next_label = FindPosition(walk.label);
        links_[position].next_label_distance = distance;
      }
      walk.row = id;
      walk.step = steps[row];
      // An earlier call has covered the past of an old label.
      if (!is_adjacent || distance == max_distance || (is_label && position < first_new_position)) {
        walks.erase(entry);
      }
      visited_episode_ids.insert(episode_ids[row]);
    }
    if (is_label && position >= first_new_position) {
      Walk& walk = walks[episode_ids[row]];
      walk.row = walk.label = id;
      walk.step = steps[row];
      walk.label_distance = 0;
      visited_episode_ids.insert(episode_ids[row]);
    }
  }

  std::ranges::reverse(missing_rows);
  ABSL_RETURN_IF_ERROR(load(batch, missing_rows));
  IndexNewRows();
  for (const auto& [earlier, later] : adjacent_rows) {
    if (const int64_t position = FindPosition(later); position != kNoPosition) {
      links_[position].previous = FindPosition(earlier);
    }
  }

  for (const int64_t episode_id : visited_episode_ids) {
    const auto entry = walks.find(episode_id);
    if (entry == walks.end()) continue;
    std::vector<int64_t>& episode_batches = entry->second.batch_numbers;
    if (episode_batches.empty() && entry->second.step != 0) {
      ABSL_ASSIGN_OR_RETURN(const std::optional<StoredEpisode> episode,
                            dataset.FindEpisode(episode_id));
      if (episode) episode_batches = ListEpisodeBatches(dataset, *episode);
    }
    const auto current = std::ranges::lower_bound(episode_batches, batch.number);
    if (current == episode_batches.begin()) {
      walks.erase(entry);
    } else {
      batch_numbers.insert(*std::prev(current));
    }
  }
  return absl::OkStatus();
}

void WindowIndex::IndexNewRows() {
  for (int64_t position = std::ssize(links_); position < std::ssize(row_ids_); ++position) {
    positions_[row_ids_[position]] = position;
  }
  links_.resize(row_ids_.size());
}

int64_t WindowIndex::FindPosition(RowId id) const {
  const auto entry = positions_.find(id);
  return entry == positions_.end() ? kNoPosition : entry->second;
}

}  // namespace daggerfleet
