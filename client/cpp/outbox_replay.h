// Sends the batches that exited workers left in an outbox directory.

#ifndef DAGGERFLEET_CLIENT_CPP_OUTBOX_REPLAY_H_
#define DAGGERFLEET_CLIENT_CPP_OUTBOX_REPLAY_H_

#include <filesystem>
#include <memory>
#include <vector>

#include "daggerfleet/client/cpp/client.h"
#include "daggerfleet/client/cpp/worker_stream.h"

namespace daggerfleet {

// Starts a replay stream for each orphaned journal of `run` in `directory`, without waiting for the
// network. The caller drains the streams. A journal that cannot be read is logged and skipped.
std::vector<std::unique_ptr<WorkerStream>> ReplayOrphanedOutboxes(
    const Client& client, const v1::Run& run, const std::filesystem::path& directory);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CLIENT_CPP_OUTBOX_REPLAY_H_
