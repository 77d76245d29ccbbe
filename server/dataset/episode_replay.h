// The dashboard's view of one episode. Its cost does not depend on the other episodes.

#ifndef DAGGERFLEET_SERVER_DATASET_EPISODE_REPLAY_H_
#define DAGGERFLEET_SERVER_DATASET_EPISODE_REPLAY_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "daggerfleet/server/store/stored_dataset.h"
#include "daggerfleet/v1/console.pb.h"

namespace daggerfleet {

v1::EpisodeSummary MakeEpisodeSummary(const StoredEpisode& episode);

// Reads no frame. NotFound: the dataset has no such episode.
absl::StatusOr<v1::Timeline> ReadTimeline(const StoredDataset& dataset, int64_t episode_id);

// Reads the frames of one row. `episode_offset` counts the episode's visible rows from 0.
// NotFound: the dataset has no such episode or row. DataLoss: the row is damaged.
absl::StatusOr<v1::View> ReadStepView(const StoredDataset& dataset, const v1::Spaces& spaces,
                                      int64_t episode_id, int64_t episode_offset);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_EPISODE_REPLAY_H_
