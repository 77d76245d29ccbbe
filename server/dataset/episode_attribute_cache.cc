#include "daggerfleet/server/dataset/episode_attribute_cache.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {
namespace {

constexpr int64_t kMaxCachedBytes = 16 * kMiB;
constexpr int64_t kEntryOverheadBytes = 64;

absl::StatusOr<std::string> ReadSerializedAttributes(const StoredDataset& dataset,
                                                     int64_t episode_id) {
  ABSL_ASSIGN_OR_RETURN(std::optional<StoredEpisode> episode, dataset.FindEpisode(episode_id));
  if (!episode) return "";
  v1::EpisodeAttributes& attributes = episode->attributes;
  if (!attributes.has_success() && attributes.task().empty() && attributes.tags().names().empty()) {
    return "";
  }
  attributes.set_episode(episode_id);
  return attributes.SerializeAsString();
}

}  // namespace

absl::Status EpisodeAttributeCache::FillAttributes(const StoredDataset& dataset, v1::Batch& batch) {
  const absl::MutexLock lock(mu_);
  ABSL_RETURN_IF_ERROR(EvictOutdatedEntries(dataset));
  batch.clear_episodes();
  const ScalarColumn<int64_t> episode_ids(batch, "episode");
  absl::flat_hash_set<int64_t> added_ids;
  for (int64_t row = 0; row < batch.rows(); ++row) {
    const int64_t id = episode_ids[row];
    if (row > 0 && id == episode_ids[row - 1]) continue;
    auto entry = attributes_.find(id);
    if (entry == attributes_.end()) {
      ABSL_ASSIGN_OR_RETURN(std::string serialized, ReadSerializedAttributes(dataset, id));
      cached_bytes_ += kEntryOverheadBytes + std::ssize(serialized);
      entry = attributes_.emplace(id, std::move(serialized)).first;
    }
    if (!entry->second.empty() && added_ids.insert(id).second) {
      CHECK(batch.add_episodes()->ParseFromString(entry->second));
    }
  }
  return absl::OkStatus();
}

absl::Status EpisodeAttributeCache::EvictOutdatedEntries(const StoredDataset& dataset) {
  if (cached_bytes_ > kMaxCachedBytes) {
    attributes_.clear();
    cached_bytes_ = 0;
  }
  const int64_t revision = dataset.snapshot().episode_revision;
  if (revision > episode_revision_ && !attributes_.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> updated_ids,
                          dataset.ListUpdatedEpisodes(episode_revision_));
    for (const int64_t id : updated_ids) attributes_.erase(id);
  }
  episode_revision_ = revision;
  return absl::OkStatus();
}

}  // namespace daggerfleet
