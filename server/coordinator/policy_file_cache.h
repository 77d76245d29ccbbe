// Builds the policy files that workers and clients receive.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_POLICY_FILE_CACHE_H_
#define DAGGERFLEET_SERVER_COORDINATOR_POLICY_FILE_CACHE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "daggerfleet/server/coordinator/run_context.h"
#include "daggerfleet/server/coordinator/worker_connection.h"

namespace daggerfleet {

// Returns a file without its gate.
using PolicyFileReader = std::function<absl::StatusOr<PolicyFile>()>;

// Keeps the most recently requested file, which all workers usually need. Not thread-safe.
class PolicyFileCache {
 public:
  // `run` must outlive the cache.
  explicit PolicyFileCache(RunContext& run) : run_(run) {}

  // Returns the file of a retained version, with its thresholds in the metadata and its current
  // gate. A damaged file is returned empty, so that a worker reports that it cannot load it.
  PolicyFile GetPolicyFile(CommitGroup& group, int64_t version);
  // Returns a function that any thread may call for the bytes of GetPolicyFile(), so that the
  // commit thread does not read them. `group` must have no changes. DataLoss: the file is damaged.
  PolicyFileReader CreateReader(CommitGroup& group, int64_t version) const;
  // Caches a file that already has its thresholds, so that a large upload is not read back.
  void SetFile(int64_t version, std::shared_ptr<const std::string> bytes) {
    file_ = {.version = version, .bytes = std::move(bytes)};
  }
  // Call it when a version's thresholds change.
  void Invalidate() { file_ = {}; }

 private:
  RunContext& run_;
  PolicyFile file_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_POLICY_FILE_CACHE_H_
