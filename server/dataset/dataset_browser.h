// The dashboard's view of a whole dataset: its curves and its episode lists.

#ifndef DAGGERFLEET_SERVER_DATASET_DATASET_BROWSER_H_
#define DAGGERFLEET_SERVER_DATASET_DATASET_BROWSER_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/dataset/episode_index.h"
#include "daggerfleet/v1/console.pb.h"

namespace daggerfleet {

// Holds the episode index, and the summaries that were computed from it until it changes. It reads
// no frames. Thread-safe.
class DatasetBrowser {
 public:
  // `store` must outlive the browser.
  DatasetBrowser(const Store& store, store::RunDefinition run);

  // Advances to `snapshot`, unless it is not newer than the current one. The other methods require
  // a successful call. NotFound: the run was deleted.
  absl::Status CatchUp(const DatasetSnapshot& snapshot) ABSL_LOCKS_EXCLUDED(mu_);

  // Returns the points, without versions.
  absl::StatusOr<v1::Curves> GetCurves() ABSL_LOCKS_EXCLUDED(mu_);
  // Returns one page of the matching episodes, newest first, and the score of all of them.
  // InvalidArgument: a request field is out of range. NotFound: the filter has an unknown id.
  absl::StatusOr<v1::ListEpisodesResponse> ListEpisodes(const v1::ListEpisodesRequest& request)
      ABSL_LOCKS_EXCLUDED(mu_);

 private:
  // The episodes that match a filter. Successive pages and polls reuse them.
  struct EpisodeList {
    std::string serialized_filter;
    std::vector<const StoredEpisode*> episodes;  // Newest first.
    v1::Score score;
  };

  absl::StatusOr<EpisodeList> MakeEpisodeList(const v1::EpisodeFilter& filter) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);

  const Store& store_;
  const store::RunDefinition run_;

  absl::Mutex mu_;
  std::optional<StoredDataset> dataset_ ABSL_GUARDED_BY(mu_);
  EpisodeIndex index_ ABSL_GUARDED_BY(mu_);
  std::optional<v1::Curves> curves_ ABSL_GUARDED_BY(mu_);
  std::optional<EpisodeList> last_list_ ABSL_GUARDED_BY(mu_);
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_DATASET_BROWSER_H_
