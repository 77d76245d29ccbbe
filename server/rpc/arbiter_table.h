// The operator arbiters of all runs. Teleoperation traffic uses these directly, because the commit
// thread blocks on the disk and would add its latency to an operator's commands.

#ifndef DAGGERFLEET_SERVER_RPC_ARBITER_TABLE_H_
#define DAGGERFLEET_SERVER_RPC_ARBITER_TABLE_H_

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/coordinator/run.h"
#include "daggerfleet/server/teleop/operator_arbiter.h"

namespace daggerfleet {

// One run's arbiter, shared by RPC handlers and teleoperation streams. It may outlive the run.
struct SharedArbiter {
  SharedArbiter(const Run& run, v1::Config::Controls controls)
      : run_id(run.definition().id()),
        stated_controls(run.definition().config().controls().SerializeAsString()),
        status_broadcaster(run.status_broadcaster()),
        arbiter(std::move(controls), run.definition().spaces().action()) {}

  const std::string run_id;
  const std::string stated_controls;  // Serialized, and without defaults.
  const std::shared_ptr<const StatusBroadcaster> status_broadcaster;
  absl::Mutex mu;
  OperatorArbiter arbiter ABSL_GUARDED_BY(mu);
};

// Thread-safe.
class ArbiterTable {
 public:
  // Must be called on the commit thread, which owns `run`. Replaces an arbiter whose
  // `controls` were updated, which is allowed only while no worker is connected.
  // InvalidArgument: the run's `controls` are invalid.
  absl::StatusOr<std::shared_ptr<SharedArbiter>> GetOrCreateArbiter(const Run& run)
      ABSL_LOCKS_EXCLUDED(mu_);

  // Returns null unless an arbiter exists for both the name and the id in `request`.
  std::shared_ptr<SharedArbiter> FindArbiter(const v1::RunRequest& request) const
      ABSL_LOCKS_EXCLUDED(mu_);

 private:
  mutable absl::Mutex mu_;
  // Keyed by name, so that a new run replaces the arbiter of a deleted run with the same name.
  std::map<std::string, std::shared_ptr<SharedArbiter>> arbiters_ ABSL_GUARDED_BY(mu_);
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_RPC_ARBITER_TABLE_H_
