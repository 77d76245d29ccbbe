#include "daggerfleet/server/registry/calibration.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "absl/strings/str_format.h"

namespace daggerfleet {
namespace {

// The histogram over doubt: bin 0 starts at 0, and bin i > 0 at 2^(i/2 + kMinExponent).
constexpr int kBinCount = 40;
constexpr double kMinExponent = -14;
// Keeps floating-point error from moving an exact integer to the wrong side of floor() or ceil().
constexpr double kEpsilon = 1e-9;
// The score of an episode that failed too early for an alarm to precede it by `lead_steps`.
constexpr float kNoScore = -1;

int GetBinIndex(float doubt) {
  return static_cast<int>(std::clamp(2 * (std::log2(doubt) - kMinExponent), 0.0, kBinCount - 1.0));
}

// Returns the `rank`-th smallest score, counting from 1.
float GetOrderStatistic(std::span<const float> scores, int rank) {
  std::vector<float> sorted(scores.begin(), scores.end());
  std::ranges::sort(sorted);
  return sorted[rank - 1];
}

void AddFailureRateCurve(const store::CalibrationScores& scores, v1::Calibration& calibration) {
  for (int bin = 0; bin < scores.step_counts_size(); ++bin) {
    if (scores.step_counts(bin) == 0) continue;
    v1::Calibration::Point& point = *calibration.add_curve();
    point.set_doubt(bin == 0 ? 0 : std::exp2(bin / 2.0 + kMinExponent));
    point.set_steps(scores.step_counts(bin));
    point.set_failure_rate(static_cast<double>(scores.pre_failure_step_counts(bin)) /
                           static_cast<double>(scores.step_counts(bin)));
  }
}

}  // namespace

void AddCalibrationEpisode(const v1::Config::Calibration& config, const v1::EpisodeResult& episode,
                           store::CalibrationScores& scores) {
  scores.mutable_step_counts()->resize(kBinCount, 0);
  scores.mutable_pre_failure_step_counts()->resize(kBinCount, 0);
  const int64_t last_step = episode.failed() ? episode.first_failure() : INT32_MAX;
  // The last step at which an alarm is early enough.
  const int64_t deadline_step = episode.failed() ? last_step - config.lead_steps() : last_step;
  float max_doubt = kNoScore;         // Up to the deadline.
  float min_window_doubt = INFINITY;  // From `lead_steps` before the deadline to the deadline.
  for (int step = 0; step <= last_step && step < episode.doubts_size(); ++step) {
    const float doubt = episode.doubts(step);
    if (step <= deadline_step) {
      max_doubt = std::max(max_doubt, doubt);
      if (step >= deadline_step - config.lead_steps()) {
        min_window_doubt = std::min(min_window_doubt, doubt);
      }
    }
    const int bin = GetBinIndex(doubt);
    ++(*scores.mutable_step_counts())[bin];
    if (step >= deadline_step) ++(*scores.mutable_pre_failure_step_counts())[bin];
  }
  if (episode.failed()) {
    scores.add_alarm_scores(max_doubt);
    scores.add_guard_scores(std::min(min_window_doubt, max_doubt));
  } else {
    scores.add_success_max_doubts(max_doubt);
  }
}

v1::Calibration ComputeCalibration(const v1::Config::Calibration& config,
                                   const store::CalibrationScores& scores) {
  v1::Calibration calibration;
  const int failure_count = scores.alarm_scores_size();
  const int success_count = scores.success_max_doubts_size();
  calibration.set_miss_rate(config.miss_rate());
  calibration.set_lead_steps(config.lead_steps());
  calibration.set_episodes(failure_count + success_count);
  calibration.set_failures(failure_count);
  AddFailureRateCurve(scores, calibration);

  // The score of a new failed episode is below the k-th smallest of n with probability k / (n + 1).
  const auto rank = static_cast<int>(config.miss_rate() * (failure_count + 1) + kEpsilon);
  if (rank == 0) {
    calibration.set_note(absl::StrFormat(
        "a miss rate of %g needs %.0f failing episodes, but %d of %d failed", config.miss_rate(),
        std::ceil(1 / config.miss_rate() - 1 - kEpsilon), failure_count, calibration.episodes()));
    return calibration;
  }
  const float threshold = GetOrderStatistic(scores.alarm_scores(), rank);
  if (threshold < 0) {
    calibration.set_note(absl::StrFormat(
        "%d of %d failures occurred within the first %d steps (calibration.lead_steps), too early "
        "for an alarm",
        std::ranges::count(scores.alarm_scores(), kNoScore), failure_count, config.lead_steps()));
    return calibration;
  }
  calibration.set_threshold(threshold);
  // An evaluation that an earlier release started has no guard scores for its first episodes.
  if (scores.guard_scores_size() == failure_count) {
    calibration.set_guard_threshold(GetOrderStatistic(scores.guard_scores(), rank));
  }
  if (success_count > 0) {
    const auto false_alarm_count = std::ranges::count_if(
        scores.success_max_doubts(), [&](float doubt) { return doubt >= threshold; });
    calibration.set_false_alarm_rate(static_cast<double>(false_alarm_count) / success_count);
  }
  return calibration;
}

}  // namespace daggerfleet
