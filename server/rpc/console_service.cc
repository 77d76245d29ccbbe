#include "daggerfleet/server/rpc/console_service.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/server/coordinator/clock.h"
#include "daggerfleet/server/dataset/episode_replay.h"
#include "daggerfleet/server/rpc/service_base.h"
#include "daggerfleet/server/rpc/teleop_reactor.h"
#include "daggerfleet/v1/console.grpc.pb.h"

namespace daggerfleet {
namespace {

using grpc::ServerContext;

// WatchWorker returns an empty view if no new one arrives within this time.
constexpr absl::Duration kLongPollTimeout = absl::Milliseconds(250);
constexpr int64_t kMaxEvenlySpacedVersions = 128;
constexpr int64_t kRecentVersionCount = 20;

// Adds a bounded subset of the versions: evenly spaced ones, the newest, `best` and `stable`.
void AddCurveVersions(const v1::RunStatus& status, const Registry& registry, v1::Curves& curves) {
  const int64_t stride = status.versions() / kMaxEvenlySpacedVersions + 1;
  for (int64_t number = 1; number <= status.versions(); ++number) {
    if ((number - 1) % stride == 0 || number > status.versions() - kRecentVersionCount ||
        number == status.best() || number == status.stable()) {
      *curves.add_versions() = registry.DescribeVersion(number);
    }
  }
}

// Returns false if the worker has no teleoperation stream.
bool RequestImages(SharedArbiter& shared, const std::string& worker_id) {
  const absl::MutexLock lock(shared.mu);
  return shared.arbiter.RequestImages(worker_id, SteadyNow());
}

// Returns the worker's latest view once its number differs from `request.after`, or an empty view
// after kLongPollTimeout.
v1::View WaitForNewView(SharedArbiter& shared, const v1::WatchWorkerRequest& request) {
  const auto has_new_view = [&]() ABSL_SHARED_LOCKS_REQUIRED(shared.mu) {
    const v1::View* view = shared.arbiter.GetLatestView(request.worker());
    return view != nullptr && view->number() != request.after();
  };
  const absl::MutexLock lock(shared.mu);
  if (!shared.mu.AwaitWithTimeout(absl::Condition(&has_new_view), kLongPollTimeout)) return {};
  return *shared.arbiter.GetLatestView(request.worker());
}

class ConsoleService final : public v1::Console::WithCallbackMethod_Attend<v1::Console::Service>,
                             private ServiceBase {
 public:
  ConsoleService(DatasetCache& datasets, ArbiterTable& arbiters, CommitLoop& commit_loop,
                 Authorizer& authorizer, const AdmissionController& admission)
      : ServiceBase(commit_loop, authorizer),
        datasets_(datasets),
        arbiters_(arbiters),
        admission_(admission) {}

  grpc::Status GetCurves(ServerContext* context, const v1::RunRequest* request,
                         v1::Curves* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto browser, GetBrowser(call, *request));
      ABSL_ASSIGN_OR_RETURN(*response, browser->GetCurves());
      return ReadRun(call, *request, [&](Run& run, CommitGroup& group) {
        AddCurveVersions(run.GetStatus(), run.GetRegistry(group), *response);
        return absl::OkStatus();
      });
    });
  }

  grpc::Status ListEpisodes(ServerContext* context, const v1::ListEpisodesRequest* request,
                            v1::ListEpisodesResponse* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto browser, GetBrowser(call, request->run()));
      return SetResponse(browser->ListEpisodes(*request), response);
    });
  }

  grpc::Status GetEpisode(ServerContext* context, const v1::EpisodeRequest* request,
                          v1::Timeline* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const RunSnapshot run, GetRunSnapshot(call, request->run()));
      ABSL_ASSIGN_OR_RETURN(const StoredDataset dataset,
                            StoredDataset::Open(datasets_.store(), run.definition, run.dataset));
      return SetResponse(ReadTimeline(dataset, request->episode()), response);
    });
  }

  grpc::Status GetStep(ServerContext* context, const v1::EpisodeRequest* request,
                       v1::View* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const RunSnapshot run, GetRunSnapshot(call, request->run()));
      ABSL_ASSIGN_OR_RETURN(const StoredDataset dataset,
                            StoredDataset::Open(datasets_.store(), run.definition, run.dataset));
      return SetResponse(
          ReadStepView(dataset, run.definition.spaces(), request->episode(), request->row()),
          response);
    });
  }

  grpc::Status GetFleet(ServerContext* context, const v1::RunRequest* request,
                        v1::Fleet* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto shared, GetArbiter(call, *request));
      ABSL_RETURN_IF_ERROR(ReadRun(call, *request, [&](const Run& run, const CommitGroup& group) {
        run.ListWorkers(group.now, *response);
        return absl::OkStatus();
      }));
      response->set_caller_role(call.principal().token.role());
      const absl::MutexLock lock(shared->mu);
      shared->arbiter.AnnotateFleet(*response, SteadyNow());
      return absl::OkStatus();
    });
  }

  grpc::Status WatchWorker(ServerContext* context, const v1::WatchWorkerRequest* request,
                           v1::View* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto shared, GetArbiter(call, request->run()));
      if (!request->blind() && !RequestImages(*shared, request->worker())) {
        // Asks the worker, through its Work stream, to open a teleoperation stream.
        ABSL_RETURN_IF_ERROR(ReadRun(call, request->run(), [&](const Run& run, CommitGroup&) {
          return run.RequestTelemetry(request->worker());
        }));
      }
      *response = WaitForNewView(*shared, *request);
      if (request->blind()) response->clear_picture();
      return absl::OkStatus();
    });
  }

  grpc::Status Drive(ServerContext* context, const v1::DriveRequest* request,
                     v1::DriveResponse* response) override {
    return HandleCall(context, __func__, [&](const CallContext& call) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto shared, GetArbiter(call, request->run()));
      const absl::StatusOr<v1::RunStatus> run_status = shared->status_broadcaster->GetStatus();
      const absl::MutexLock lock(shared->mu);
      if (run_status.ok()) shared->arbiter.SetUrgencyThreshold(run_status->thresholds().tau());
      return SetResponse(shared->arbiter.HandleDriveRequest(*request, SteadyNow()), response);
    });
  }

  AttendReactor* Attend(grpc::CallbackServerContext* context) override {
    absl::StatusOr<CallContext> call = AuthorizeCall(*context, __func__);
    if (!call.ok()) return new RejectingReactor<AttendReactor>(call.status());
    return StartTeleopReactor(commit_loop(), arbiters_, *std::move(call), admission_.drain_token());
  }

 private:
  absl::StatusOr<std::shared_ptr<DatasetBrowser>> GetBrowser(const CallContext& call,
                                                             const v1::RunRequest& request) {
    ABSL_ASSIGN_OR_RETURN(const RunSnapshot snapshot, GetRunSnapshot(call, request));
    return datasets_.GetBrowser(snapshot.definition, snapshot.dataset);
  }

  // Bypasses the commit thread if the arbiter exists and `request` includes the run's id.
  absl::StatusOr<std::shared_ptr<SharedArbiter>> GetArbiter(const CallContext& call,
                                                            const v1::RunRequest& request) {
    ABSL_RETURN_IF_ERROR(call.CheckRunAccess(request.run()));
    std::shared_ptr<SharedArbiter> shared = arbiters_.FindArbiter(request);
    if (shared != nullptr) return shared;
    ABSL_RETURN_IF_ERROR(ReadRun(call, request, [&](const Run& run, CommitGroup&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(shared, arbiters_.GetOrCreateArbiter(run));
      return absl::OkStatus();
    }));
    return shared;
  }

  DatasetCache& datasets_;
  ArbiterTable& arbiters_;
  const AdmissionController& admission_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeConsoleService(DatasetCache& datasets, ArbiterTable& arbiters,
                                                  CommitLoop& commit_loop, Authorizer& authorizer,
                                                  const AdmissionController& admission) {
  return std::make_unique<ConsoleService>(datasets, arbiters, commit_loop, authorizer, admission);
}

}  // namespace daggerfleet
