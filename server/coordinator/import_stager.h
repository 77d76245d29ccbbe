// Writes a large import to a segment of its own, off the commit thread.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_IMPORT_STAGER_H_
#define DAGGERFLEET_SERVER_COORDINATOR_IMPORT_STAGER_H_

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "daggerfleet/server/coordinator/batch_preparer.h"
#include "daggerfleet/server/store/dataset_writer.h"

namespace daggerfleet {

// What the commit thread needs to add a staged import to a run. Its size is bounded.
struct StagedImport {
  StagedSegment segment;
  int64_t max_episode_length = 0;
  // Has no rows, and only the newest `results` and outcomes.
  v1::Batch recent_episodes;
};

// No reader sees the segment until a run lists it. If the process ends before that, the segment is
// erased when the store is next opened. Not thread-safe.
class ImportStager {
 public:
  // `origin` qualifies the episode ids. `store` must outlive the stager.
  ImportStager(Store& store, int64_t origin);
  ImportStager(const ImportStager&) = delete;
  // Erases the segment, unless KeepSegment() was called.
  ~ImportStager();

  // Writes valid batches, and moves their frames. Unavailable: the disk is full or failing.
  absl::Status WriteBatches(std::span<PreparedBatch> batches);
  // Call it once a commit may have added the segment to a run.
  void KeepSegment() { keeps_segment_ = true; }

  const StagedImport& staged() const { return staged_; }

 private:
  void RememberEpisodes(const v1::Batch& batch);

  Store& store_;
  const int64_t origin_;
  StagedImport staged_;
  int64_t episode_id_limit_ = 0;
  bool keeps_segment_ = false;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_IMPORT_STAGER_H_
