#include "daggerfleet/client/cpp/client.h"

#include <unistd.h>

#include <array>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "daggerfleet/client/cpp/channel.h"
#include "daggerfleet/client/cpp/upload.h"
#include "daggerfleet/core/data/frame_codec.h"
#include "daggerfleet/core/policy/policy_chunks.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/uuid.h"
#include "daggerfleet/v1/console.grpc.pb.h"

namespace daggerfleet {
namespace {

using Stub = v1::Trainer::Stub;

constexpr absl::Duration kCallTimeout = absl::Seconds(60);
constexpr absl::Duration kTransferTimeout = absl::Hours(1);
constexpr absl::Duration kRetryDelay = absl::Milliseconds(100);

v1::RunRequest MakeRunRequest(const v1::Run& run) {
  v1::RunRequest request;
  request.set_run(run.config().name());
  request.set_id(run.id());
  return request;
}

v1::PolicyRequest MakePolicyRequest(const v1::Run& run, std::string_view version) {
  v1::PolicyRequest request;
  *request.mutable_run() = MakeRunRequest(run);
  request.set_version(version);
  return request;
}

template <typename Request, typename Response>
absl::StatusOr<Response> CallUnary(const Channel& channel,
                                   grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                                const Request&, Response*),
                                   const Request& request, absl::Duration timeout = kCallTimeout) {
  grpc::ClientContext context;
  ABSL_RETURN_IF_ERROR(channel.PrepareCall(context, timeout));
  Response response;
  ABSL_RETURN_IF_ERROR(
      channel.ConvertStatus((channel.stub().*method)(&context, request, &response)));
  return response;
}

// Passes each response to `visit`. An error from `visit` cancels the call and is returned.
template <typename Request, typename Response, typename Visitor>
absl::Status CallServerStreaming(const Channel& channel,
                                 std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                                     grpc::ClientContext*, const Request&),
                                 const Request& request, absl::Duration timeout, Visitor visit) {
  grpc::ClientContext context;
  ABSL_RETURN_IF_ERROR(channel.PrepareCall(context, timeout));
  const auto reader = (channel.stub().*method)(&context, request);
  absl::Status status;
  for (Response response; status.ok() && reader->Read(&response);) status = visit(response);
  if (!status.ok()) context.TryCancel();
  status.Update(channel.ConvertStatus(reader->Finish()));
  return status;
}

}  // namespace

Client::Client(const std::string& address, absl::Duration connect_timeout,
               absl::StatusOr<Credentials> credentials)
    : channel_(std::make_shared<Channel>(address, connect_timeout, std::move(credentials))) {}

absl::StatusOr<v1::Run> Client::CreateRun(const v1::Config& config, const v1::Spaces& spaces,
                                          bool exist_ok) const {
  v1::CreateRunRequest request;
  *request.mutable_config() = config;
  *request.mutable_spaces() = spaces;
  request.set_exist_ok(exist_ok);
  return CallUnary(*channel_, &Stub::CreateRun, request);
}

absl::StatusOr<v1::Run> Client::GetRun(std::string_view name) const {
  v1::RunRequest request;
  request.set_run(name);
  return CallUnary(*channel_, &Stub::GetRun, request);
}

absl::StatusOr<v1::ListRunsResponse> Client::ListRuns() const {
  return CallUnary(*channel_, &Stub::ListRuns, v1::ListRunsRequest());
}

absl::StatusOr<v1::Run> Client::Control(const v1::Run& run,
                                        v1::ControlRunRequest::Action action) const {
  v1::ControlRunRequest request;
  *request.mutable_run() = MakeRunRequest(run);
  request.set_action(action);
  return CallUnary(*channel_, &Stub::ControlRun, request);
}

absl::StatusOr<v1::Run> Client::UpdateRun(const v1::Run& run, std::string_view settings) const {
  v1::UpdateRunRequest request;
  *request.mutable_run() = MakeRunRequest(run);
  request.set_settings(settings);
  return CallUnary(*channel_, &Stub::UpdateRun, request);
}

absl::StatusOr<v1::Run> Client::ForkRun(const v1::Run& source, std::string_view name,
                                        std::string_view settings) const {
  v1::ForkRunRequest request;
  *request.mutable_source() = MakeRunRequest(source);
  request.set_name(name);
  request.set_settings(settings);
  return CallUnary(*channel_, &Stub::ForkRun, request);
}

absl::Status Client::Delete(const v1::Run& run) const {
  return CallUnary(*channel_, &Stub::DeleteRun, MakeRunRequest(run), kTransferTimeout).status();
}

absl::StatusOr<v1::RunStatus> Client::Wait(
    const v1::Run& run, absl::FunctionRef<absl::Status(const v1::RunStatus&)> on_progress) const {
  v1::RunStatus latest = run.status();
  // Kept apart from the call's status, so that an Unavailable from `on_progress` is not retried.
  absl::Status callback_status;
  const auto handle_update = [&](const v1::RunStatus& update) {
    latest = update;
    callback_status = on_progress(update);
    return callback_status;
  };
  for (;; absl::SleepFor(kRetryDelay)) {
    absl::Status status = CallServerStreaming(*channel_, &Stub::WatchRun, MakeRunRequest(run),
                                              absl::InfiniteDuration(), handle_update);
    ABSL_RETURN_IF_ERROR(callback_status);
    if (status.ok()) break;
    if (!absl::IsUnavailable(status)) return status;
    ABSL_RETURN_IF_ERROR(on_progress(latest));
  }
  if (latest.phase() == v1::RunStatus::FINISHED) return latest;
  return absl::FailedPreconditionError(
      absl::StrFormat("run '%s' failed: %s", run.config().name(), latest.reason()));
}

absl::Status Client::Add(const v1::Run& run, std::span<const v1::Batch> batches) const {
  return UploadBatches(*channel_, run, MakeHello(run, run.spaces()), MakeBatchSource(batches))
      .status();
}

absl::StatusOr<bool> Client::Import(const v1::Run& run, std::span<const v1::Batch> batches,
                                    std::string_view source) const {
  v1::Hello hello = MakeHello(run, run.spaces());
  hello.set_source(source);
  return UploadBatches(*channel_, run, hello, MakeBatchSource(batches),
                       {.deduplicate_by_content = true});
}

absl::Status Client::ReadData(const v1::Run& run, absl::FunctionRef<void(v1::Batch&)> visit,
                              const std::stop_token& stop, v1::ReadDataRequest request) const {
  request.set_run(run.config().name());
  request.set_id(run.id());
  return CallServerStreaming(*channel_, &Stub::ReadData, request, absl::InfiniteDuration(),
                             [&](v1::Batch& batch) -> absl::Status {
                               ABSL_RETURN_IF_ERROR(DecodeFrameColumns(batch));
                               visit(batch);
                               return stop.stop_requested() ? absl::CancelledError("interrupted")
                                                            : absl::OkStatus();
                             });
}

absl::StatusOr<v1::ListEpisodesResponse> Client::ListEpisodes(
    const v1::Run& run, v1::ListEpisodesRequest request) const {
  *request.mutable_run() = MakeRunRequest(run);
  grpc::ClientContext context;
  ABSL_RETURN_IF_ERROR(channel_->PrepareCall(context, kCallTimeout));
  v1::ListEpisodesResponse response;
  ABSL_RETURN_IF_ERROR(channel_->ConvertStatus(
      v1::Console::Stub(channel_->transport()).ListEpisodes(&context, request, &response)));
  return response;
}

absl::StatusOr<v1::EpisodeAttributes> Client::UpdateEpisode(
    const v1::Run& run, v1::UpdateEpisodeRequest request) const {
  *request.mutable_run() = MakeRunRequest(run);
  return CallUnary(*channel_, &Stub::UpdateEpisode, request);
}

absl::StatusOr<v1::PurgeDataResponse> Client::Purge(const v1::Run& run) const {
  return CallUnary(*channel_, &Stub::PurgeData, MakeRunRequest(run), absl::InfiniteDuration());
}

absl::StatusOr<v1::Retraction> Client::Retract(const v1::Run& run,
                                               v1::RetractRequest request) const {
  *request.mutable_run() = MakeRunRequest(run);
  return CallUnary(*channel_, &Stub::Retract, request, absl::InfiniteDuration());
}

absl::StatusOr<v1::Version> Client::SetInitialPolicy(const v1::Run& run,
                                                     const Policy& policy) const {
  grpc::ClientContext context;
  ABSL_RETURN_IF_ERROR(channel_->PrepareCall(context, kTransferTimeout));
  v1::Version version;
  const auto writer = channel_->stub().PublishPolicy(&context, &version);
  v1::PublishRequest request;
  *request.mutable_run() = MakeRunRequest(run);
  request.set_total_bytes(std::ssize(policy.bytes()));
  request.set_initializes_weights(true);
  for (std::string_view unsent = policy.bytes(); !unsent.empty(); request.Clear()) {
    request.set_data(TakeNextChunk(/*version=*/0, unsent).data());
    request.set_last(unsent.empty());
    if (!writer->Write(request)) break;
  }
  writer->WritesDone();
  ABSL_RETURN_IF_ERROR(channel_->ConvertStatus(writer->Finish()));
  return version;
}

absl::StatusOr<v1::ListVersionsResponse> Client::ListVersions(const v1::Run& run) const {
  return CallUnary(*channel_, &Stub::ListVersions, MakeRunRequest(run));
}

absl::StatusOr<Policy> Client::GetPolicy(const v1::Run& run, std::string_view version) const {
  std::string policy_bytes;
  const auto append_chunk = [&](const v1::PolicyChunk& chunk) {
    policy_bytes += chunk.data();
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(CallServerStreaming(*channel_, &Stub::GetPolicy,
                                           MakePolicyRequest(run, version), kTransferTimeout,
                                           append_chunk));
  return Policy::FromBytes(std::move(policy_bytes), /*optimize=*/true);
}

absl::StatusOr<v1::Version> Client::Promote(const v1::Run& run, std::string_view version) const {
  return CallUnary(*channel_, &Stub::Promote, MakePolicyRequest(run, version));
}

absl::StatusOr<int64_t> Client::Backup(const std::filesystem::path& file) const {
  int64_t byte_count = 0;
  const auto download = [&](ByteSink sink) {
    return CallServerStreaming(*channel_, &Stub::Backup, v1::BackupRequest(),
                               absl::InfiniteDuration(), [&](const v1::BackupChunk& chunk) {
                                 byte_count += std::ssize(chunk.data());
                                 return sink(chunk.data());
                               });
  };
  ABSL_RETURN_IF_ERROR(ReplaceFile(file, download, FileAccess::kOwnerOnly));
  return byte_count;
}

absl::StatusOr<v1::CheckResponse> Client::Check() const {
  return CallUnary(*channel_, &Stub::Check, v1::CheckRequest(), absl::InfiniteDuration());
}

absl::StatusOr<v1::Token> Client::CreateToken(const v1::Token& token) const {
  return CallUnary(*channel_, &Stub::CreateToken, token);
}

absl::StatusOr<v1::ListTokensResponse> Client::ListTokens() const {
  return CallUnary(*channel_, &Stub::ListTokens, v1::ListTokensRequest());
}

absl::StatusOr<v1::Token> Client::RevokeToken(std::string_view name) const {
  v1::Token token;
  token.set_name(name);
  return CallUnary(*channel_, &Stub::RevokeToken, token);
}

absl::StatusOr<v1::Token> Client::EnableToken(std::string_view name) const {
  v1::Token token;
  token.set_name(name);
  return CallUnary(*channel_, &Stub::EnableToken, token);
}

v1::Hello MakeHello(const v1::Run& run, const v1::Spaces& spaces) {
  std::array<char, 65> hostname{};
  gethostname(hostname.data(), hostname.size() - 1);
  v1::Hello hello;
  *hello.mutable_run() = MakeRunRequest(run);
  *hello.mutable_spaces() = spaces;
  hello.set_stream_id(GenerateUuid());
  hello.set_source(absl::StrCat(hostname.data(), ":", getpid()));
  return hello;
}

}  // namespace daggerfleet
