// Adds the rows of a batch to spans.

#ifndef DAGGERFLEET_SERVER_STORE_ROW_SUMMARIZER_H_
#define DAGGERFLEET_SERVER_STORE_ROW_SUMMARIZER_H_

#include <cstdint>

#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/server/store/retractions.h"
#include "daggerfleet/store/dataset.pb.h"

namespace daggerfleet {

// A view of a valid batch. `record` must outlive it.
class RowSummarizer {
 public:
  explicit RowSummarizer(const store::BatchRecord& record);

  // Adds a row that follows the span's other rows. The caller must also call AddBatchPart().
  void AddRow(int64_t row, int64_t row_id, store::Span& span) const;

  int64_t GetEpisode(int64_t row) const { return episodes_[row]; }
  float GetDoubt(int64_t row) const { return doubts_[row]; }
  bool IsLabelled(int64_t row) const { return labelled_[row] != 0; }
  bool EndsEpisode(int64_t row) const { return terminated_[row] != 0 || truncated_[row] != 0; }
  bool IsExpertStep(int64_t row) const { return modes_[row] == ControlMode::kExpert; }
  // In a batch without the column `control_mode`, only the version tells a policy from standby.
  bool IsPolicyStep(int64_t row) const {
    return modes_[row] == ControlMode::kPolicy && versions_[row] > 0;
  }

 private:
  const v1::Batch& batch_;
  RowTimeColumn server_times_;
  ControlModeColumn modes_{batch_};
  FlagColumn labelled_{batch_, "labelled"};
  FlagColumn terminated_{batch_, "terminated"};
  FlagColumn truncated_{batch_, "truncated"};
  FlagColumn failed_{batch_, "failed"};
  ScalarColumn<int64_t> episodes_{batch_, "episode"};
  ScalarColumn<int64_t> versions_{batch_, "version"};
  ScalarColumn<int32_t> steps_{batch_, "step"};
  ScalarColumn<float> doubts_{batch_, "doubt"};
  ScalarColumn<double> rewards_{batch_, "reward"};
  ScalarColumn<double> times_{batch_, "time"};
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_ROW_SUMMARIZER_H_
