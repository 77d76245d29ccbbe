#include "daggerfleet/worker/cli/output/progress_line.h"

#include <unistd.h>

#include <iostream>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "daggerfleet/worker/cli/output/format.h"

namespace daggerfleet::cli {
namespace {

constexpr absl::Duration kLogInterval = absl::Seconds(2);
constexpr std::string_view kEraseToEndOfLine = "\033[K";

}  // namespace

ProgressLine::ProgressLine(v1::Config config)
    : config_(std::move(config)), is_terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressLine::~ProgressLine() {
  if (is_terminal_) std::cerr << '\r' << kEraseToEndOfLine;
}

void ProgressLine::UpdateStatus(const v1::RunStatus& status) {
  if (!first_status_) first_status_ = status;
  const bool is_log_due = status.phase() >= v1::RunStatus::FINISHED ||
                          (status.versions() > 0 && absl::Now() - last_print_time_ >= kLogInterval);
  if (!is_terminal_ && !is_log_due) return;
  last_print_time_ = absl::Now();

  std::string line = absl::StrFormat(
      "labels %s  version %d  loss %s  return %s  ", FormatLabelCount(config_, status),
      status.versions(), FormatNumber(status.loss(), status.has_loss()),
      FormatNumber(status.training_return(), status.has_training_return()));
  const auto new_labels = static_cast<double>(status.labels() - first_status_->labels());
  if (!status.waiting_reason().empty()) {
    absl::StrAppend(&line, "waiting: ", status.waiting_reason());
  } else if (status.phase() == v1::RunStatus::COLLECTING && config_.has_labels() &&
             new_labels > 0) {
    const double seconds_per_label = (status.seconds() - first_status_->seconds()) / new_labels;
    const auto remaining_labels = static_cast<double>(config_.labels() - status.labels());
    absl::StrAppendFormat(&line, "%.0f s left", seconds_per_label * remaining_labels);
  } else {
    line += FormatPhase(status);
  }
  std::cerr << (is_terminal_ ? absl::StrCat("\r", line, kEraseToEndOfLine) : line + "\n");
}

}  // namespace daggerfleet::cli
