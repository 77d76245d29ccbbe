// The client for the server's Trainer service.

#ifndef DAGGERFLEET_CLIENT_CPP_CLIENT_H_
#define DAGGERFLEET_CLIENT_CPP_CLIENT_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/core/util/credentials.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/v1/console.pb.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

class Channel;

// Thread-safe. Copies are cheap and share one connection. Every method blocks, and returns the
// errors that service.proto lists for its RPC, or Unavailable if the server is unreachable.
//
// Methods that take a v1::Run address it by its id, so they never affect a later run that reuses
// its name.
class Client {
 public:
  // Does not connect. Each call waits up to `connect_timeout` for the server to become reachable.
  // If `credentials` is an error, every call returns it.
  explicit Client(const std::string& address, absl::Duration connect_timeout = absl::Seconds(30),
                  absl::StatusOr<Credentials> credentials = Credentials::Load());

  absl::StatusOr<v1::Run> CreateRun(const v1::Config& config, const v1::Spaces& spaces,
                                    bool exist_ok = false) const;
  absl::StatusOr<v1::Run> GetRun(std::string_view name) const;
  absl::StatusOr<v1::ListRunsResponse> ListRuns() const;
  absl::StatusOr<v1::Run> Control(const v1::Run& run, v1::ControlRunRequest::Action action) const;
  // `settings` is YAML or JSON, such as "labels: 4000", and overrides the run's or the source's.
  absl::StatusOr<v1::Run> UpdateRun(const v1::Run& run, std::string_view settings) const;
  absl::StatusOr<v1::Run> ForkRun(const v1::Run& source, std::string_view name,
                                  std::string_view settings = "") const;
  absl::Status Delete(const v1::Run& run) const;

  // Blocks until the run finishes, reconnecting if the server restarts, and returns its final
  // status. Calls `on_progress` ten times a second; an error from it ends the wait and is returned.
  // FailedPrecondition: the run failed.
  absl::StatusOr<v1::RunStatus> Wait(
      const v1::Run& run, absl::FunctionRef<absl::Status(const v1::RunStatus&)> on_progress =
                              [](const v1::RunStatus&) { return absl::OkStatus(); }) const;

  // Atomically stores demonstrations from a BatchBuilder, and returns once they are durable.
  absl::Status Add(const v1::Run& run, std::span<const v1::Batch> batches) const;
  // Like Add(), but tags the rows with `source` and deduplicates by content: returns false, and
  // stores nothing, if identical batches were already imported into the run.
  absl::StatusOr<bool> Import(const v1::Run& run, std::span<const v1::Batch> batches,
                              std::string_view source) const;
  // Calls `visit` for each batch of the dataset. It may move from the batch. `request` selects
  // columns and episodes. Here and below, the request's run is set from `run`.
  // Cancelled: `stop` was requested.
  absl::Status ReadData(const v1::Run& run, absl::FunctionRef<void(v1::Batch&)> visit,
                        const std::stop_token& stop = {}, v1::ReadDataRequest request = {}) const;
  absl::StatusOr<v1::ListEpisodesResponse> ListEpisodes(const v1::Run& run,
                                                        v1::ListEpisodesRequest request = {}) const;
  absl::StatusOr<v1::EpisodeAttributes> UpdateEpisode(const v1::Run& run,
                                                      v1::UpdateEpisodeRequest request) const;
  // Removes steps from the dataset, or restores them, and retrains from scratch.
  absl::StatusOr<v1::Retraction> Retract(const v1::Run& run, v1::RetractRequest request) const;
  // Erases the retracted and discarded rows from the server's disk.
  absl::StatusOr<v1::PurgeDataResponse> Purge(const v1::Run& run) const;

  // Publishes `policy` as the first version of a new run, whose learner starts from its weights.
  absl::StatusOr<v1::Version> SetInitialPolicy(const v1::Run& run, const Policy& policy) const;
  absl::StatusOr<v1::ListVersionsResponse> ListVersions(const v1::Run& run) const;
  // `version` is "latest", "best", "stable" or a version number.
  absl::StatusOr<Policy> GetPolicy(const v1::Run& run, std::string_view version = "best") const;
  // Points the alias `stable` at `version`. The version "previous" undoes the last promotion.
  absl::StatusOr<v1::Version> Promote(const v1::Run& run, std::string_view version) const;

  // Downloads a backup, and replaces `file` only if the download completes. Returns its size in
  // bytes.
  absl::StatusOr<int64_t> Backup(const std::filesystem::path& file) const;
  // Verifies the integrity of the server's store.
  absl::StatusOr<v1::CheckResponse> Check() const;

  absl::StatusOr<v1::Token> CreateToken(const v1::Token& token) const;
  absl::StatusOr<v1::ListTokensResponse> ListTokens() const;
  absl::StatusOr<v1::Token> RevokeToken(std::string_view name) const;
  absl::StatusOr<v1::Token> EnableToken(std::string_view name) const;

  // For the SDK's streaming clients, which share the connection.
  const std::shared_ptr<const Channel>& channel() const { return channel_; }

 private:
  std::shared_ptr<const Channel> channel_;
};

// Returns the first message of a new stream to `run`, with a unique stream id and this process's
// "HOST:PID" as the source.
v1::Hello MakeHello(const v1::Run& run, const v1::Spaces& spaces);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CLIENT_CPP_CLIENT_H_
