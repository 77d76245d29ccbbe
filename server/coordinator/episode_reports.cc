#include "daggerfleet/server/coordinator/episode_reports.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/server/coordinator/quiet_episodes.h"

namespace daggerfleet {

namespace {

constexpr size_t kMaxTasksPerSession = 64;
// Some environments report nothing until they succeed, so one episode is not enough evidence.
constexpr int64_t kMaxEpisodesWithoutOutcome = 5;
constexpr int64_t kMinReportedFailures = 10;

}  // namespace

void RecordEpisodeReports(const v1::Batch& batch, Session& session, store::RunState& state) {
  for (const v1::EpisodeResult& result : batch.results()) {
    if (!result.task().empty() && session.tasks.size() < kMaxTasksPerSession) {
      session.tasks.insert(result.task());
    }
    if (result.has_success()) state.set_reports_success(true);
    if (!state.reports_success() && session.hello.evaluates()) {
      state.set_episodes_without_outcome(state.episodes_without_outcome() + 1);
    }
  }
  if (batch.purpose() != v1::Batch::TRAINING) return;
  state.set_unlabelled_failures(CountLabels(batch) > 0
                                    ? 0
                                    : state.unlabelled_failures() +
                                          std::ranges::count_if(batch.results(), IsUnsuccessful));
}

std::optional<std::string> CheckSuccessIsReported(const v1::Config& config,
                                                  const store::RunState& state) {
  const int64_t episode_count = state.episodes_without_outcome();
  const bool is_ending =
      state.status().phase() == v1::RunStatus::EVALUATING && state.status().has_evaluation();
  const int64_t required_count = is_ending ? 1 : kMaxEpisodesWithoutOutcome;
  if (!config.has_target_success() || state.reports_success() || episode_count < required_count) {
    return std::nullopt;
  }
  return absl::StrFormat(
      "target_success: the task reported no success or failure in %d episodes; put `success` or "
      "`is_success` in the environment's info, pass a `success` predicate, or remove "
      "target_success",
      episode_count);
}

std::optional<std::string> DescribeUnlabelledFailures(const store::RunState& state) {
  if (state.unlabelled_failures() < kMinReportedFailures) return std::nullopt;
  return absl::StrFormat(
      "%d episodes have failed since the last label, and the expert did not intervene in them, so "
      "the policy gets no labels; check the supervisor or the gate, set `steps` or `seconds`, or "
      "finish the run",
      state.unlabelled_failures());
}

}  // namespace daggerfleet
