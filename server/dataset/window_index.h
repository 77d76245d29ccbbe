// Connects labels with the adjacent steps of their episodes, for windows of past and future steps.

#ifndef DAGGERFLEET_SERVER_DATASET_WINDOW_INDEX_H_
#define DAGGERFLEET_SERVER_DATASET_WINDOW_INDEX_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "daggerfleet/server/dataset/row_id.h"
#include "daggerfleet/server/store/stored_dataset.h"

namespace daggerfleet {

// The number of steps in a sample, including the sampled step.
struct WindowLengths {
  int64_t past = 1;
  int64_t future = 1;
};

// Rows are identified by their positions, which count the rows in the order in which they were
// added. A row is either a label or a step of a label's past. The index finds those steps by
// walking backwards from each label, so it reads only batches that overlap a window, and requests
// only the frames of past windows. Two rows are adjacent if their `step` differs by 1.
// Thread-compatible.
class WindowIndex {
 public:
  static constexpr int64_t kNoPosition = -1;

  struct Links {
    // The previous step, if it is in a label's past window.
    int64_t previous = kNoPosition;
    // Of a label: the next label, if it is within a future window, and its distance in steps.
    int64_t next_label = kNoPosition;
    int64_t next_label_distance = 0;
  };

  // Stores the given rows of `batch`, and calls AddStep() for each. It may skip damaged rows.
  using StepLoader =
      absl::FunctionRef<absl::Status(const StoredBatch& batch, std::span<const int64_t> rows)>;

  // Each gives the row the next position.
  void AddLabel(RowId id);
  void AddStep(RowId id) { row_ids_.push_back(id); }

  // Returns whether the links of every label suffice for windows of `lengths`.
  bool CoversWindows(WindowLengths lengths) const;
  // Makes CoversWindows() true. After an error, the call can be repeated.
  absl::Status LinkWindows(const StoredDataset& dataset, WindowLengths lengths, StepLoader load);
  // Removes the links, after steps were hidden or restored. The positions stay valid.
  void ClearLinks();

  int64_t label_count() const { return std::ssize(label_positions_); }
  int64_t GetLabelPosition(int64_t label_index) const { return label_positions_[label_index]; }
  Links GetLinks(int64_t position) const {
    return position < std::ssize(links_) ? links_[position] : Links{};
  }

 private:
  // The progress of the backward walk through one episode.
  struct Walk {
    // The row that was visited last, and its `step`.
    RowId row;
    int32_t step = 0;
    // The nearest label from that row on, and its distance.
    RowId label;
    int64_t label_distance = 0;
    std::vector<int64_t> batch_numbers;  // Of the episode. Empty until they are needed.
  };
  using Walks = absl::flat_hash_map<int64_t, Walk>;  // Keyed by episode id.

  // Continues or starts the walks through `batch`, and adds the batches in which they continue to
  // `batch_numbers`.
  absl::Status WalkBatch(const StoredDataset& dataset, const StoredBatch& batch, StepLoader load,
                         Walks& walks, absl::btree_set<int64_t>& batch_numbers);
  void IndexNewRows();
  int64_t FindPosition(RowId id) const;

  std::vector<RowId> row_ids_;            // Indexed by position.
  std::vector<int64_t> label_positions_;  // Indexed by label index.

  // These stay empty until windows are requested.
  absl::flat_hash_map<RowId, int64_t> positions_;
  std::vector<Links> links_;  // Indexed by position.
  WindowLengths lengths_;
  int64_t linked_label_count_ = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_WINDOW_INDEX_H_
