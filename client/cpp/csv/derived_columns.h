// Derives the dataset columns and the episode attributes that a CSV file only implies.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_DERIVED_COLUMNS_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_DERIVED_COLUMNS_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "daggerfleet/client/cpp/csv/table.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet::csv {

// Takes the chunks of one file in order. Its memory grows only with the number of episodes.
// Thread-compatible.
class ColumnDeriver {
 public:
  // With `labels_only_interventions`, a row has a label only if its `expert_in_control` is set.
  ColumnDeriver(const v1::Field& action_field, bool labels_only_interventions);

  // Adds the dataset columns that `table` omits and that can be derived from the others, and
  // replaces each missing label element with the neutral action's.
  void AddColumns(Table& table);

  // Adds the attributes that the rows of `table` change to `batch`. An episode has the first task
  // and the first tags of its rows, and succeeded if any row did. Call it after AddColumns().
  // InvalidArgument: a task or a tag is not UTF-8, or exceeds a limit.
  absl::Status AddEpisodeAttributes(const Table& table, v1::Batch& batch);

  int64_t episode_count() const { return std::ssize(episodes_); }

 private:
  struct Episode {
    int64_t length = 0;
    bool has_task = false;
    bool has_tags = false;
    bool has_outcome = false;
    bool succeeded = false;
  };

  void AddLabelColumns(Table& table) const;
  void AddEpisodeColumns(Table& table);

  std::vector<double> neutral_action_;
  bool labels_only_interventions_;
  std::vector<Episode> episodes_;  // Indexed by episode number.
  // For a file without the column `episode`.
  int64_t current_episode_ = 0;
  bool has_episode_ended_ = false;
  double previous_step_ = 0;
};

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_DERIVED_COLUMNS_H_
