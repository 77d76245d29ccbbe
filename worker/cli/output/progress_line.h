// Displays a run's progress on stderr.

#ifndef DAGGERFLEET_WORKER_CLI_OUTPUT_PROGRESS_LINE_H_
#define DAGGERFLEET_WORKER_CLI_OUTPUT_PROGRESS_LINE_H_

#include <optional>

#include "absl/time/time.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet::cli {

// On a terminal, redraws one line in place, and erases it on destruction. Otherwise, prints a new
// line every few seconds. Not thread-safe.
class ProgressLine {
 public:
  explicit ProgressLine(v1::Config config);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void UpdateStatus(const v1::RunStatus& status);

 private:
  const v1::Config config_;
  const bool is_terminal_;
  std::optional<v1::RunStatus> first_status_;  // The origin for estimating the labeling rate.
  absl::Time last_print_time_ = absl::InfinitePast();
};

}  // namespace daggerfleet::cli

#endif  // DAGGERFLEET_WORKER_CLI_OUTPUT_PROGRESS_LINE_H_
