// A WorkerConnection for single-threaded tests.

#ifndef DAGGERFLEET_TESTS_SERVER_COORDINATOR_FAKE_CONNECTION_H_
#define DAGGERFLEET_TESTS_SERVER_COORDINATOR_FAKE_CONNECTION_H_

#include <optional>
#include <utility>
#include <vector>

#include "daggerfleet/server/coordinator/worker_connection.h"

namespace daggerfleet {

// Records everything that it is sent.
struct FakeConnection final : WorkerConnection {
  void Send(v1::ServerMessage message) override { messages.push_back(std::move(message)); }
  void SendPolicy(PolicyFile file, bool /*for_assignment*/) override {
    messages.emplace_back().mutable_policy()->set_version(file.version);
  }
  void Close(absl::Status status) override { close_status = std::move(status); }

  // Returns the messages of one kind, oldest first.
  std::vector<v1::ServerMessage> GetMessages(v1::ServerMessage::KindCase kind) const {
    std::vector<v1::ServerMessage> matches = messages;
    std::erase_if(matches,
                  [&](const v1::ServerMessage& message) { return message.kind_case() != kind; });
    return matches;
  }

  std::vector<v1::ServerMessage> messages;
  std::optional<absl::Status> close_status;
  int64_t delivered_batch_count = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_SERVER_COORDINATOR_FAKE_CONNECTION_H_
