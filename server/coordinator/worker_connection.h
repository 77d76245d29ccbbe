// The coordinator's interface to a worker's stream.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_WORKER_CONNECTION_H_
#define DAGGERFLEET_SERVER_COORDINATOR_WORKER_CONNECTION_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

struct PolicyFile {
  int64_t version = 0;
  std::shared_ptr<const std::string> bytes;  // Shared by all connections that are sending it.
  v1::Gate gate;                             // Sent with the last chunk.
};

// Sends messages to one worker, in order. Thread-safe. No method blocks on the network.
class WorkerConnection {
 public:
  virtual ~WorkerConnection() = default;

  virtual void Send(v1::ServerMessage message) = 0;
  // Unless `for_assignment` is set, `file` is the new target of the alias that the worker follows,
  // and replaces an earlier target that is still queued.
  virtual void SendPolicy(PolicyFile file, bool for_assignment) = 0;
  // Closes the stream with `status`, after the queued messages.
  virtual void Close(absl::Status status) = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_WORKER_CONNECTION_H_
