// Summarizes one figure over the seeds of a method.

#ifndef DAGGERFLEET_WORKER_CLI_REPORT_SEED_STATISTIC_H_
#define DAGGERFLEET_WORKER_CLI_REPORT_SEED_STATISTIC_H_

#include <string>
#include <vector>

#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet::cli {

struct Interval {
  double low = 0;
  double high = 0;
};

struct SeedStatistic {
  std::vector<double> values;  // Of the seeds for which the figure is defined.
  double mean = 0;
  // The mean's 95% interval from Student's t, clipped to the figure's possible values.
  Interval confidence_interval;
  // What tables and charts show: `confidence_interval`, or with few seeds the range of `values`.
  // The t interval of two seeds is 13 times as wide as their range.
  Interval displayed_interval;

  bool has_interval() const { return values.size() > 1; }
};

SeedStatistic ComputeSeedStatistic(std::vector<double> values, const FigureSpec& spec);

// Returns "MEAN (LOW to HIGH)", only the mean if the interval is a point, or "-" without values.
std::string FormatSeedStatistic(const SeedStatistic& statistic);

// Returns a sentence that defines `displayed_interval` for methods with `seed_count` seeds.
std::string DescribeIntervals(size_t seed_count);

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_REPORT_SEED_STATISTIC_H_
