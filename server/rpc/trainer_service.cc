#include "daggerfleet/server/rpc/trainer_service.h"

#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/policy/policy_chunks.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/server/coordinator/purge_request.h"
#include "daggerfleet/server/coordinator/retraction.h"
#include "daggerfleet/server/dataset/dataset_reader.h"
#include "daggerfleet/server/learner/model/head_metrics.h"
#include "daggerfleet/server/rpc/model_publisher.h"
#include "daggerfleet/server/rpc/service_base.h"
#include "daggerfleet/server/rpc/trainer_uploads.h"
#include "daggerfleet/server/rpc/worker_reactor.h"
#include "daggerfleet/server/store/backup.h"
#include "daggerfleet/server/store/check.h"
#include "daggerfleet/v1/service.grpc.pb.h"

namespace daggerfleet {

namespace {

using grpc::ServerContext;

constexpr absl::Duration kWatchInterval = absl::Milliseconds(100);
// Delays an empty sample, so that a client that polls for the first labels does not spin.
constexpr absl::Duration kEmptySampleDelay = absl::Milliseconds(20);

// Unauthenticated: the caller's token was revoked. Cancelled: the stream is closed.
template <typename Response>
absl::Status WriteResponse(const CallContext& call, grpc::ServerWriter<Response>* writer,
                           const Response& response) {
  ABSL_RETURN_IF_ERROR(call.CheckNotRevoked());
  return writer->Write(response) ? absl::OkStatus() : absl::CancelledError();
}

// Records who made a change.
void LogAuditEvent(const CallContext& call, std::string_view event, Json fields) {
  fields["by"] = call.principal().token.name();
  LogEvent(kInfo, event, fields);
}

absl::Status DescribeRun(const absl::StatusOr<Run*>& run, v1::Run* response) {
  if (run.ok()) *response = (*run)->Describe();
  return run.status();
}

class TrainerService final : public v1::Trainer::WithCallbackMethod_Work<v1::Trainer::Service>,
                             private ServiceBase {
 public:
  TrainerService(Store& store, DatasetCache& datasets, CommitLoop& commit_loop, TokenStore& tokens,
                 Authorizer& authorizer, AdmissionController& admission)
      : ServiceBase(commit_loop, authorizer),
        store_(store),
        datasets_(datasets),
        tokens_(tokens),
        admission_(admission),
        publisher_(store, datasets, commit_loop, authorizer) {}

  grpc::Status CreateRun(ServerContext* context, const v1::CreateRunRequest* request,
                         v1::Run* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) {
      const auto check_permission = [&](std::string_view name, bool is_new) -> absl::Status {
        ABSL_RETURN_IF_ERROR(call.CheckRunAccess(name));
        if (call.is_admin() || !is_new) return absl::OkStatus();
        return absl::PermissionDeniedError(
            absl::StrFormat("run '%s' does not exist, and only an admin may create it", name));
      };
      return commit_loop().Write([&](RunManager& runs, CommitGroup& group) {
        return DescribeRun(runs.CreateRun(group, *request, check_permission), response);
      });
    });
  }

  grpc::Status GetRun(ServerContext* context, const v1::RunRequest* request,
                      v1::Run* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) {
      return ReadRun(call, *request, [&](const Run& run, CommitGroup&) {
        *response = run.Describe();
        return absl::OkStatus();
      });
    });
  }

  grpc::Status ListRuns(ServerContext* context, const v1::ListRunsRequest* /*request*/,
                        v1::ListRunsResponse* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) {
      const absl::Status status = commit_loop().Read([&](const RunManager& runs, CommitGroup&) {
        *response = runs.ListRuns();
        return absl::OkStatus();
      });
      google::protobuf::erase_if(*response->mutable_runs(), [&](const v1::Run& run) {
        return !call.CheckRunAccess(run.config().name()).ok();
      });
      return status;
    });
  }

  grpc::Status WatchRun(ServerContext* context, const v1::RunRequest* request,
                        grpc::ServerWriter<v1::RunStatus>* writer) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      std::shared_ptr<const StatusBroadcaster> broadcaster;
      absl::StatusOr<v1::RunStatus> status;
      ABSL_RETURN_IF_ERROR(ReadRun(call, *request, [&](const Run& run, CommitGroup&) {
        broadcaster = run.status_broadcaster();
        status = run.GetStatus();
        return absl::OkStatus();
      }));
      for (; status.ok(); status = broadcaster->WaitForEnd(kWatchInterval)) {
        if (context->IsCancelled()) return absl::CancelledError();
        ABSL_RETURN_IF_ERROR(WriteResponse(call, writer, *status));
        if (!lifecycle::IsActive(status->phase())) break;
        if (admission_.is_draining()) return ServerStoppingError();
      }
      return status.status();
    });
  }

  grpc::Status ControlRun(ServerContext* context, const v1::ControlRunRequest* request,
                          v1::Run* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) {
      return WriteRun(call, request->run(),
                      [&](Run& run, const CommitGroup& group) -> absl::Status {
                        ABSL_RETURN_IF_ERROR(run.ApplyControlAction(request->action(), group.now));
                        *response = run.Describe();
                        return absl::OkStatus();
                      });
    });
  }

  grpc::Status DeleteRun(ServerContext* context, const v1::RunRequest* request,
                         v1::DeleteRunResponse* /*response*/) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      // A run whose state is unreadable can still be deleted.
      if (const absl::Status status = CheckRunExists(call, *request);
          !status.ok() && !absl::IsDataLoss(status)) {
        return status;
      }
      ABSL_RETURN_IF_ERROR(commit_loop().WriteDeletion(
          [&](RunManager& runs, CommitGroup& group) { return runs.DeleteRun(group, *request); }));
      LogAuditEvent(call, "run_deleted", {{"run", request->run()}});
      return absl::OkStatus();
    });
  }

  grpc::Status UpdateRun(ServerContext* context, const v1::UpdateRunRequest* request,
                         v1::Run* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_RETURN_IF_ERROR(CheckRunExists(call, request->run()));
      ABSL_RETURN_IF_ERROR(commit_loop().Write([&](RunManager& runs, CommitGroup& group) {
        return DescribeRun(runs.UpdateRun(group, *request), response);
      }));
      LogAuditEvent(call, "run_updated",
                    {{"run", request->run().run()}, {"settings", request->settings()}});
      return absl::OkStatus();
    });
  }

  grpc::Status ForkRun(ServerContext* context, const v1::ForkRunRequest* request,
                       v1::Run* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_RETURN_IF_ERROR(CheckRunExists(call, request->source()));
      ABSL_RETURN_IF_ERROR(call.CheckRunAccess(request->name()));
      ABSL_RETURN_IF_ERROR(commit_loop().Write([&](RunManager& runs, CommitGroup& group) {
        return DescribeRun(runs.ForkRun(group, *request), response);
      }));
      LogAuditEvent(call, "run_forked",
                    {{"run", request->name()}, {"source", request->source().run()}});
      return absl::OkStatus();
    });
  }

  WorkReactor* Work(grpc::CallbackServerContext* context) override {
    return StartWorkerReactor(*context, commit_loop(), admission_, tokens_,
                              AuthorizeCall(*context, __func__));
  }

  grpc::Status AddData(ServerContext* context, grpc::ServerReader<v1::AddDataRequest>* reader,
                       v1::AddDataResponse* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) {
      return SetResponse(ReceiveData(store_, commit_loop(), admission_, call, *context, *reader),
                         response);
    });
  }

  grpc::Status ReadData(ServerContext* context, const v1::ReadDataRequest* request,
                        grpc::ServerWriter<v1::Batch>* writer) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      v1::RunRequest run_request;
      run_request.set_run(request->run());
      run_request.set_id(request->id());
      ABSL_ASSIGN_OR_RETURN(const RunSnapshot run, GetRunSnapshot(call, run_request));
      return ReadDataset(
          store_, run.definition, run.dataset, *request,
          [&](const v1::Batch& batch) { return WriteResponse(call, writer, batch); });
    });
  }

  grpc::Status Retract(ServerContext* context, const v1::RetractRequest* request,
                       v1::Retraction* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_RETURN_IF_ERROR(CheckRunExists(call, request->run()));
      ABSL_ASSIGN_OR_RETURN(*response, ExecuteRetractRequest(store_, commit_loop(), *request));
      if (request->dry_run()) return absl::OkStatus();
      LogAuditEvent(
          call, request->has_undo() ? "retraction_undone" : "retracted",
          {{"run", request->run().run()}, {"id", response->id()}, {"steps", response->steps()}});
      return absl::OkStatus();
    });
  }

  grpc::Status UpdateEpisode(ServerContext* context, const v1::UpdateEpisodeRequest* request,
                             v1::EpisodeAttributes* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) {
      return WriteRun(call, request->run(), [&](Run& run, CommitGroup& group) {
        return SetResponse(run.ingest().UpdateEpisode(group, *request), response);
      });
    });
  }

  grpc::Status PurgeData(ServerContext* context, const v1::RunRequest* request,
                         v1::PurgeDataResponse* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_RETURN_IF_ERROR(CheckRunExists(call, *request));
      ABSL_ASSIGN_OR_RETURN(*response, ExecutePurgeRequest(store_, commit_loop(), *request));
      LogAuditEvent(call, "purged", {{"run", request->run()}, {"steps", response->steps()}});
      return absl::OkStatus();
    });
  }

  grpc::Status Sample(ServerContext* context, const v1::SampleRequest* request,
                      v1::Batch* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const RunSnapshot run, GetRunSnapshot(call, request->run()));
      ABSL_ASSIGN_OR_RETURN(const auto sampler,
                            datasets_.GetWindowSampler(run.definition, run.dataset));
      ABSL_ASSIGN_OR_RETURN(*response, sampler->SampleWindows(*request));
      if (response->rows() == 0) absl::SleepFor(kEmptySampleDelay);
      return absl::OkStatus();
    });
  }

  grpc::Status PublishPolicy(ServerContext* context, grpc::ServerReader<v1::PublishRequest>* reader,
                             v1::Version* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const ModelPublisher::Result published,
                            publisher_.Publish(call, *reader));
      *response = published.version;
      LogAuditEvent(call, "published",
                    {{"run", published.run_name}, {"version", response->number()}});
      return absl::OkStatus();
    });
  }

  grpc::Status ListVersions(ServerContext* context, const v1::RunRequest* request,
                            v1::ListVersionsResponse* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) {
      return ReadRun(call, *request, [&](Run& run, CommitGroup& group) {
        const Registry registry = run.GetRegistry(group);
        const int64_t version_count = run.GetStatus().versions();
        for (int64_t number = 1; number <= version_count; ++number) {
          *response->add_versions() = registry.DescribeVersion(number);
        }
        return absl::OkStatus();
      });
    });
  }

  grpc::Status GetPolicy(ServerContext* context, const v1::PolicyRequest* request,
                         grpc::ServerWriter<v1::PolicyChunk>* writer) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const ResolvedPolicy policy, ResolvePolicy(call, *request));
      for (std::string_view unsent = *policy.file.bytes; !unsent.empty();) {
        ABSL_RETURN_IF_ERROR(
            WriteResponse(call, writer, TakeNextChunk(policy.file.version, unsent)));
      }
      return absl::OkStatus();
    });
  }

  grpc::Status ScorePolicy(ServerContext* context, grpc::ServerReader<v1::ScoreRequest>* reader,
                           v1::ScoreResponse* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      v1::ScoreRequest request;
      if (!reader->Read(&request)) return MissingFieldError("policy");
      ABSL_ASSIGN_OR_RETURN(const ResolvedPolicy resolved, ResolvePolicy(call, request.policy()));
      ABSL_ASSIGN_OR_RETURN(const Policy policy, Policy::FromBytes(*resolved.file.bytes));
      HeadMetrics metrics(resolved.run);
      do {
        ABSL_RETURN_IF_ERROR(call.CheckNotRevoked());
        ABSL_RETURN_IF_ERROR(metrics.AddBatch(policy, std::move(*request.mutable_batch())));
      } while (reader->Read(&request));
      *response->mutable_heads() = metrics.Summarize();
      return absl::OkStatus();
    });
  }

  grpc::Status Promote(ServerContext* context, const v1::PolicyRequest* request,
                       v1::Version* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_RETURN_IF_ERROR(WriteRun(call, request->run(), [&](Run& run, CommitGroup& group) {
        return SetResponse(run.GetRegistry(group).PromoteVersion(request->version()), response);
      }));
      LogAuditEvent(call, "promoted",
                    {{"run", request->run().run()}, {"version", response->number()}});
      return absl::OkStatus();
    });
  }

  grpc::Status Backup(ServerContext* context, const v1::BackupRequest* /*request*/,
                      grpc::ServerWriter<v1::BackupChunk>* writer) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      v1::BackupChunk chunk;
      ABSL_RETURN_IF_ERROR(WriteBackup(store_, [&](std::string_view bytes) {
        chunk.set_data(bytes);
        return WriteResponse(call, writer, chunk);
      }));
      LogAuditEvent(call, "backed_up", Json::object());
      return absl::OkStatus();
    });
  }

  grpc::Status Check(ServerContext* context, const v1::CheckRequest* /*request*/,
                     v1::CheckResponse* response) override {
    return HandleCall(context, __func__, [&](const CallContext&) {
      const absl::Status status =
          SetResponse(CheckStore(store_, [&] { return !context->IsCancelled(); }), response);
      // The next commit quarantines the damage that the check has found.
      commit_loop().Write([](RunManager&, CommitGroup&) { return absl::OkStatus(); }).IgnoreError();
      return status;
    });
  }

  grpc::Status CreateToken(ServerContext* context, const v1::Token* request,
                           v1::Token* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(*response, tokens_.CreateToken(*request));
      LogAuditEvent(call, "token_created", {{"name", request->name()}});
      return absl::OkStatus();
    });
  }

  grpc::Status ListTokens(ServerContext* context, const v1::ListTokensRequest* /*request*/,
                          v1::ListTokensResponse* response) override {
    return HandleCall(context, __func__, [&](const CallContext&) {
      *response = tokens_.ListTokens();
      return absl::OkStatus();
    });
  }

  grpc::Status RevokeToken(ServerContext* context, const v1::Token* request,
                           v1::Token* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(*response, tokens_.RevokeToken(request->name()));
      LogAuditEvent(call, "token_revoked", {{"name", request->name()}});
      return absl::OkStatus();
    });
  }

  grpc::Status EnableToken(ServerContext* context, const v1::Token* request,
                           v1::Token* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(*response, tokens_.EnableToken(request->name()));
      LogAuditEvent(call, "token_enabled", {{"name", request->name()}});
      return absl::OkStatus();
    });
  }

 private:
  struct ResolvedPolicy {
    store::RunDefinition run;
    PolicyFile file;
  };

  // Also checks that the caller may access the run.
  absl::Status CheckRunExists(const CallContext& call, const v1::RunRequest& request) {
    return ReadRun(call, request, [](const Run&, CommitGroup&) { return absl::OkStatus(); });
  }

  absl::StatusOr<ResolvedPolicy> ResolvePolicy(const CallContext& call,
                                               const v1::PolicyRequest& request) {
    ResolvedPolicy resolved;
    PolicyFileReader read_file;
    ABSL_RETURN_IF_ERROR(
        ReadRun(call, request.run(), [&](Run& run, CommitGroup& group) -> absl::Status {
          ABSL_ASSIGN_OR_RETURN(const int64_t version,
                                run.GetRegistry(group).ResolveVersion(request.version()));
          resolved.run = run.definition();
          read_file = run.policy_files().CreateReader(group, version);
          return absl::OkStatus();
        }));
    ABSL_ASSIGN_OR_RETURN(resolved.file, read_file());
    return resolved;
  }

  Store& store_;
  DatasetCache& datasets_;
  TokenStore& tokens_;
  AdmissionController& admission_;
  ModelPublisher publisher_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeTrainerService(Store& store, DatasetCache& datasets,
                                                  CommitLoop& commit_loop, TokenStore& tokens,
                                                  Authorizer& authorizer,
                                                  AdmissionController& admission) {
  return std::make_unique<TrainerService>(store, datasets, commit_loop, tokens, authorizer,
                                          admission);
}

}  // namespace daggerfleet
