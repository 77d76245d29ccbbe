#include "daggerfleet/server/dataset/dataset_browser.h"

#include <ranges>
#include <utility>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/policy/score.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/dataset/batch_reading.h"
#include "daggerfleet/server/dataset/curves.h"
#include "daggerfleet/server/dataset/episode_filter.h"
#include "daggerfleet/server/dataset/episode_replay.h"

namespace daggerfleet {
namespace {

constexpr int kDefaultPageSize = 25;
constexpr int kMaxPageSize = 10'000;

absl::Status ValidateListRequest(const v1::ListEpisodesRequest& request) {
  if (request.offset() < 0) {
    return InvalidArgument("offset: expected 0 or more, got %d", request.offset());
  }
  if (request.limit() < 0 || request.limit() > kMaxPageSize) {
    return InvalidArgument("limit: expected 0 to %d, got %d", kMaxPageSize, request.limit());
  }
  return ValidateEpisodeFilter(request.filter());
}

v1::EpisodeResult MakeEpisodeResult(const StoredEpisode& episode) {
  v1::EpisodeResult result;
  result.set_total_reward(episode.totals.reward_sum());
  result.set_steps(episode.totals.step_count());
  result.set_failed(episode.totals.failed());
  if (episode.attributes.has_success()) result.set_success(episode.attributes.success());
  if (!episode.attributes.task().empty()) result.set_task(episode.attributes.task());
  return result;
}

}  // namespace

DatasetBrowser::DatasetBrowser(const Store& store, store::RunDefinition run)
    : store_(store), run_(std::move(run)) {}

absl::Status DatasetBrowser::CatchUp(const DatasetSnapshot& snapshot) {
  const absl::MutexLock lock(mu_);
  if (dataset_ && !IsNewerSnapshot(snapshot, dataset_->snapshot())) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(StoredDataset dataset, StoredDataset::Open(store_, run_, snapshot));
  curves_.reset();
  last_list_.reset();
  ABSL_RETURN_IF_ERROR(index_.CatchUp(dataset));
  dataset_ = std::move(dataset);
  return absl::OkStatus();
}

absl::StatusOr<v1::Curves> DatasetBrowser::GetCurves() {
  const absl::MutexLock lock(mu_);
  CHECK(dataset_.has_value());
  if (!curves_) {
    ABSL_ASSIGN_OR_RETURN(curves_, ComputeCurves(*dataset_, index_));
  }
  return *curves_;
}

absl::StatusOr<v1::ListEpisodesResponse> DatasetBrowser::ListEpisodes(
    const v1::ListEpisodesRequest& request) {
  ABSL_RETURN_IF_ERROR(ValidateListRequest(request));
  const absl::MutexLock lock(mu_);
  if (!last_list_ || last_list_->serialized_filter != request.filter().SerializeAsString()) {
    ABSL_ASSIGN_OR_RETURN(last_list_, MakeEpisodeList(request.filter()));
  }
  v1::ListEpisodesResponse response;
  response.set_total(std::ssize(last_list_->episodes));
  *response.mutable_score() = last_list_->score;
  const int page_size = request.limit() > 0 ? request.limit() : kDefaultPageSize;
  for (const StoredEpisode* episode :
       last_list_->episodes | std::views::drop(request.offset()) | std::views::take(page_size)) {
    *response.add_episodes() = MakeEpisodeSummary(*episode);
  }
  return response;
}

absl::StatusOr<DatasetBrowser::EpisodeList> DatasetBrowser::MakeEpisodeList(
    const v1::EpisodeFilter& filter) const {
  for (const int64_t id : filter.ids()) {
    if (!index_.Contains(id)) return MakeUnknownEpisodeError(id);
  }
  const EpisodeMatcher matcher(filter);
  EpisodeList list{.serialized_filter = filter.SerializeAsString()};
  for (const StoredEpisode& episode : index_.episodes() | std::views::reverse) {
    if (matcher.Matches(episode)) list.episodes.push_back(&episode);
  }
  std::vector<v1::EpisodeResult> results;
  results.reserve(list.episodes.size());
  for (const StoredEpisode* episode : list.episodes) results.push_back(MakeEpisodeResult(*episode));
  list.score = SummarizeEpisodes(std::move(results));
  return list;
}

}  // namespace daggerfleet
