#include "daggerfleet/server/dataset/episode_filter.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/episode_attributes.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/store/retractions.h"

namespace daggerfleet {
namespace {

constexpr int kMaxFilterTags = 1024;

absl::Status ValidateTags(std::string_view field_name,
                          const google::protobuf::RepeatedPtrField<std::string>& tags) {
  if (tags.size() > kMaxFilterTags) {
    return InvalidArgument("%s: expected at most %d, got %d", field_name, kMaxFilterTags,
                           tags.size());
  }
  for (const std::string& tag : tags) {
    if (tag.empty() || std::ssize(tag) > kMaxTagBytes) {
      return InvalidArgument("%s: expected 1 to %d bytes for each tag, got %d", field_name,
                             kMaxTagBytes, tag.size());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateEpisodeFilter(const v1::EpisodeFilter& filter) {
  if (std::ssize(filter.worker()) > kMaxNameBytes) {
    return InvalidArgument("worker: expected at most %d bytes, got %d", kMaxNameBytes,
                           filter.worker().size());
  }
  ABSL_RETURN_IF_ERROR(ValidateTask(filter.task()));
  ABSL_RETURN_IF_ERROR(ValidateTags("tags", filter.tags()));
  return ValidateTags("exclude_tags", filter.exclude_tags());
}

absl::Status MakeUnknownEpisodeError(int64_t episode_id) {
  return absl::NotFoundError(absl::StrFormat("the dataset has no episode %d", episode_id));
}

EpisodeMatcher::EpisodeMatcher(v1::EpisodeFilter filter)
    : filter_(std::move(filter)), ids_(filter_.ids().begin(), filter_.ids().end()) {}

bool EpisodeMatcher::Matches(const StoredEpisode& episode) const {
  const v1::EpisodeAttributes& attributes = episode.attributes;
  const auto has_tag = [&](const std::string& tag) {
    return std::ranges::contains(attributes.tags().names(), tag);
  };
  return (ids_.empty() || ids_.contains(episode.id)) &&
         (!filter_.has_success() ||
          (attributes.has_success() && attributes.success() == filter_.success())) &&
         (!filter_.has_task() || attributes.task() == filter_.task()) &&
         (!filter_.has_failed() || episode.totals.failed() == filter_.failed()) &&
         (filter_.worker().empty() ||
          MatchesWorker(filter_.worker(), episode.source, episode.token)) &&
         std::ranges::all_of(filter_.tags(), has_tag) &&
         std::ranges::none_of(filter_.exclude_tags(), has_tag);
}

}  // namespace daggerfleet
