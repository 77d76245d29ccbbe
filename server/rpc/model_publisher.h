// Handles PublishPolicy: receives an uploaded model, validates it, and publishes it.

#ifndef DAGGERFLEET_SERVER_RPC_MODEL_PUBLISHER_H_
#define DAGGERFLEET_SERVER_RPC_MODEL_PUBLISHER_H_

#include <cstdint>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/server/dataset/dataset_cache.h"
#include "daggerfleet/server/rpc/service_base.h"
#include "grpcpp/support/sync_stream.h"

namespace daggerfleet {

// An upload goes to a scratch file, and is loaded only once the server's TrainingMemory has room
// for it. All work on the file is done on the caller's thread. Thread-safe.
class ModelPublisher : private ServiceBase {
 public:
  struct Result {
    std::string run_name;
    v1::Version version;
  };

  // The arguments must outlive the publisher.
  ModelPublisher(Store& store, DatasetCache& datasets, CommitLoop& commit_loop,
                 Authorizer& authorizer)
      : ServiceBase(commit_loop, authorizer), store_(store), datasets_(datasets) {}

  // Reads `reader` up to the message that has `last` set. An initial policy that the run already
  // has changes nothing, and returns an empty version.
  // InvalidArgument: the stream or the model is invalid, or the model exceeds a limit. A stated
  // `total_bytes` is checked before the second message is read.
  // Unavailable: other runs hold the memory for too long, or the disk fails.
  absl::StatusOr<Result> Publish(const CallContext& call,
                                 grpc::ServerReader<v1::PublishRequest>& reader);

 private:
  // The run, whose id is pinned, and the memory limit of its server.
  struct Target {
    v1::RunRequest run;
    TrainingMemory* memory = nullptr;
  };

  absl::StatusOr<Target> FindTarget(const CallContext& call, const v1::RunRequest& request);
  absl::StatusOr<v1::Version> PublishVersion(const CallContext& call, const Target& target,
                                             std::string file) ABSL_LOCKS_EXCLUDED(mu_);
  absl::StatusOr<v1::Version> PublishInitialPolicy(const CallContext& call, const Target& target,
                                                   std::string file) ABSL_LOCKS_EXCLUDED(mu_);
  absl::StatusOr<TrainingResult> ValidateModel(const RunSnapshot& snapshot, std::string file);

  Store& store_;
  DatasetCache& datasets_;
  // A policy file contains its version number, so concurrent uploads must not pick the same one.
  absl::Mutex mu_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_RPC_MODEL_PUBLISHER_H_
