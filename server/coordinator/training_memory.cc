#include "daggerfleet/server/coordinator/training_memory.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/core/util/resources.h"
#include "daggerfleet/server/config/config_queries.h"
#include "daggerfleet/server/learner/memory_estimate.h"

namespace daggerfleet {
namespace {

// The default models fit this, however small `--memory` is.
constexpr int64_t kMinLimitBytes = 512 * kMiB;
// The libraries, the store's caches and the streams' buffers.
constexpr int64_t kBaseBytes = 350 * kMiB;

int64_t RoundUpToMiB(int64_t bytes) { return bytes / kMiB + (bytes % kMiB == 0 ? 0 : 1); }

}  // namespace

int64_t ComputeTrainingMemoryLimit(int64_t memory_flag_bytes, int64_t available_bytes) {
  // Labels rarely fill a `--memory` that claims the whole machine, so training still gets a part.
  const int64_t remaining_bytes =
      std::max(available_bytes - std::min(memory_flag_bytes, available_bytes) - kBaseBytes,
               available_bytes / 4);
  return std::min(std::max(memory_flag_bytes, kMinLimitBytes), remaining_bytes);
}

TrainingMemory::Reservation::Reservation(TrainingMemory& memory, std::string run_name,
                                         int64_t bytes)
    : memory_(memory) {
  const absl::MutexLock lock(memory_.mu_);
  entry_ = memory_.entries_.insert(memory_.entries_.end(),
                                   {.run_name = std::move(run_name), .bytes = bytes});
}

TrainingMemory::Reservation::~Reservation() {
  const absl::MutexLock lock(memory_.mu_);
  memory_.entries_.erase(entry_);
}

absl::Status TrainingMemory::Reservation::TryAcquire() {
  const absl::MutexLock lock(memory_.mu_);
  if (entry_->is_granted) return absl::OkStatus();
  int64_t granted_bytes = 0;
  int64_t max_earlier_request = 0;
  bool is_earlier = true;
  for (const Entry& entry : memory_.entries_) {
    is_earlier &= &entry != &*entry_;
    if (entry.is_granted) {
      granted_bytes += entry.bytes;
    } else if (is_earlier) {
      max_earlier_request = std::max(max_earlier_request, entry.bytes);
    }
  }
  entry_->is_granted =
      entry_->bytes <= memory_.limit_bytes_ - std::max(granted_bytes, max_earlier_request);
  if (entry_->is_granted) return absl::OkStatus();
  // The other runs are not named, because the reader's token may be restricted to this run.
  return absl::UnavailableError(
      absl::StrFormat("run '%s' is waiting for %d MiB of the server's %d MiB for training, which "
                      "other runs are using",
                      entry_->run_name, RoundUpToMiB(entry_->bytes), memory_.limit_bytes_ / kMiB));
}

absl::StatusOr<LearnerAllocation> TrainingMemory::PlanLearner(
    const store::RunDefinition& run) const {
  const v1::Config& config = run.config();
  const MemoryEstimate estimate = EstimateLearnerMemory(run);
  if (estimate.GetTotalBytes(1) > limit_bytes_) {
    return InvalidArgument(
        "run '%s' needs about %d MiB to train, but the server's limit for training is %d MiB; "
        "reduce %s, or give the server more memory and a larger --memory",
        config.name(), RoundUpToMiB(estimate.GetTotalBytes(1)), limit_bytes_ / kMiB,
        estimate.bytes_per_thread > estimate.fixed_bytes
            ? "learner.batch_size or model.image"
            : "model.layers, model.members or model.image");
  }
  const int32_t thread_count =
      std::min(config.learner().has_threads() ? config.learner().threads() : GetAvailableCores(),
               config.model().members());
  int32_t fitting_count = thread_count;
  while (estimate.GetTotalBytes(fitting_count) > limit_bytes_) --fitting_count;
  return LearnerAllocation{.bytes = estimate.GetTotalBytes(fitting_count),
                           .max_threads = fitting_count < thread_count ? fitting_count : 0};
}

absl::Status TrainingMemory::CheckRunFits(const store::RunDefinition& run) const {
  return IsExternal(run.config()) ? absl::OkStatus() : PlanLearner(run).status();
}

absl::StatusOr<int64_t> TrainingMemory::PlanUpload(std::string_view run_name,
                                                   int64_t file_bytes) const {
  const int64_t bytes = EstimateUploadMemory(file_bytes);
  if (bytes <= limit_bytes_) return bytes;
  return InvalidArgument(
      "model: run '%s' needs about %d MiB to validate a file of %d MiB, but the server's limit for "
      "training is %d MiB; give the server more memory and a larger --memory",
      run_name, RoundUpToMiB(bytes), RoundUpToMiB(file_bytes), limit_bytes_ / kMiB);
}

bool TrainingMemory::HasWaitingRequest() const {
  const absl::MutexLock lock(mu_);
  return std::ranges::contains(entries_, false, &Entry::is_granted);
}

}  // namespace daggerfleet
