// Admits the learners and the model uploads of all runs to one memory limit.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_TRAINING_MEMORY_H_
#define DAGGERFLEET_SERVER_COORDINATOR_TRAINING_MEMORY_H_

#include <cstdint>
#include <list>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Returns the limit that `--memory` implies on a machine or in a container with `available_bytes`.
int64_t ComputeTrainingMemoryLimit(int64_t memory_flag_bytes, int64_t available_bytes);

// The resources with which a run's built-in learner fits the limit.
struct LearnerAllocation {
  int64_t bytes = 0;
  // Positive if the learner must use fewer threads than it would, and otherwise 0.
  int32_t max_threads = 0;
};

// Requests are granted in order, except that a later one may go first if it leaves room for each
// earlier one. Thread-safe. No method blocks.
class TrainingMemory {
 private:
  struct Entry {
    std::string run_name;
    int64_t bytes = 0;
    bool is_granted = false;
  };

 public:
  // A request, which holds its position in the queue and then its memory until it is destroyed.
  class Reservation {
   public:
    // `memory` must outlive the reservation. `bytes` must not exceed its limit.
    Reservation(TrainingMemory& memory, std::string run_name, int64_t bytes);
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

    // Returns OK once the memory is granted. Unavailable, with the reason: it must wait.
    absl::Status TryAcquire();

   private:
    TrainingMemory& memory_;
    std::list<Entry>::iterator entry_;
  };

  explicit TrainingMemory(int64_t limit_bytes = INT64_MAX) : limit_bytes_(limit_bytes) {}

  // These return InvalidArgument, with the run's name, the estimate and the limit, for what exceeds
  // the limit on its own. `run` must have a resolved config.
  absl::StatusOr<LearnerAllocation> PlanLearner(const store::RunDefinition& run) const;
  absl::Status CheckRunFits(const store::RunDefinition& run) const;
  // Returns the bytes to reserve for publishing a model of `file_bytes`.
  absl::StatusOr<int64_t> PlanUpload(std::string_view run_name, int64_t file_bytes) const;

  // Whether a request is waiting, so that the learners that hold memory should take turns.
  bool HasWaitingRequest() const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  const int64_t limit_bytes_;
  mutable absl::Mutex mu_;
  std::list<Entry> entries_ ABSL_GUARDED_BY(mu_);  // Oldest first.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_TRAINING_MEMORY_H_
