// Summaries of evaluation episodes.

#ifndef DAGGERFLEET_CORE_POLICY_SCORE_H_
#define DAGGERFLEET_CORE_POLICY_SCORE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

struct MeanEstimate {
  double mean = 0;
  double standard_error = 0;  // 0 with fewer than two samples.
};

MeanEstimate EstimateMean(std::span<const double> samples);
// Returns the half-width of the mean's 95% confidence interval, from Student's t distribution, or 0
// with fewer than two samples.
double ComputeConfidenceMargin(std::span<const double> samples);

struct Interval {
  double low = 0;
  double high = 1;
};

// Returns the 95% Wilson score interval of a rate (Wilson, 1927), or [0, 1] with no trials.
Interval ComputeWilsonInterval(int64_t success_count, int64_t trial_count);

// Success rates count only the results that have an outcome. If any result names a task, `by_task`
// summarizes the results of each named task. The result does not depend on the order of `results`.
v1::Score SummarizeEpisodes(std::vector<v1::EpisodeResult> results);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_POLICY_SCORE_H_
