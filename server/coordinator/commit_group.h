// The unit of work of the commit loop.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_COMMIT_GROUP_H_
#define DAGGERFLEET_SERVER_COORDINATOR_COMMIT_GROUP_H_

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "daggerfleet/server/store/store.h"

namespace daggerfleet {

// One synced write, and the side effects that must not happen until it is durable. Not thread-safe.
class CommitGroup {
 public:
  CommitGroup(Store& store, absl::Time time) : transaction(store), now(time) {}

  void RunAfterCommit(absl::AnyInvocable<void()> callback) {
    callbacks_.push_back({std::move(callback), part_run_ids_.size()});
  }

  // Attributes the reads, changes and callbacks since the previous call to the run `run_id`, which
  // is empty if they belong to no run.
  void EndPart(std::string_view run_id);

  // Commits `transaction`, then runs the callbacks in the order in which they were added. It leaves
  // out all parts of the runs in read_errors(). If the commit fails, no callback runs. Call it at
  // most once.
  absl::Status Commit();

  // The first failed read of each run, by run id.
  const std::map<std::string, absl::Status, std::less<>>& read_errors() const {
    return read_errors_;
  }

  Transaction transaction;
  // The time of every event in the group. It is the only clock that a run reads.
  const absl::Time now;

 private:
  struct Callback {
    absl::AnyInvocable<void()> run;
    size_t part_index = 0;
  };

  bool IsDiscarded(size_t part_index) const;

  std::vector<Callback> callbacks_;
  std::vector<std::string> part_run_ids_;
  std::map<std::string, absl::Status, std::less<>> read_errors_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_COMMIT_GROUP_H_
