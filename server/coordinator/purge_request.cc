#include "daggerfleet/server/coordinator/purge_request.h"

#include <mutex>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/server/store/purge.h"

namespace daggerfleet {
namespace {

// The purges of a run and of its fork would otherwise rewrite the same records.
constinit std::mutex purge_mutex;

}  // namespace

absl::StatusOr<v1::PurgeDataResponse> ExecutePurgeRequest(const Store& store,
                                                          CommitLoop& commit_loop,
                                                          const v1::RunRequest& request) {
  const std::scoped_lock lock(purge_mutex);
  store::RunDefinition definition;
  DatasetSnapshot snapshot;
  ABSL_RETURN_IF_ERROR(commit_loop.Write([&](RunManager& runs, CommitGroup&) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Run* const run, runs.FindRun(request));
    run->ingest().BeginPurge();
    definition = run->definition();
    snapshot = run->GetDatasetSnapshot();
    return absl::OkStatus();
  }));

  v1::RunRequest pinned_request = request;
  pinned_request.set_id(definition.id());
  const auto commit = [&](absl::FunctionRef<void(Transaction&)> change) {
    return commit_loop.Write([&](RunManager& runs, CommitGroup& group) -> absl::Status {
      ABSL_RETURN_IF_ERROR(runs.FindRun(pinned_request).status());
      change(group.transaction);
      return absl::OkStatus();
    });
  };
  ABSL_ASSIGN_OR_RETURN(v1::PurgeDataResponse response,
                        PurgeDataset(store, definition, std::move(snapshot), commit));
  ABSL_RETURN_IF_ERROR(store.WaitForReclamation());
  return response;
}

}  // namespace daggerfleet
