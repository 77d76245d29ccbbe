#include "daggerfleet/server/rpc/model_publisher.h"

#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/config/initial_model.h"
#include "daggerfleet/server/dataset/scratch_file.h"
#include "daggerfleet/server/learner/external_learner.h"
#include "daggerfleet/server/learner/initial_policy.h"
#include "daggerfleet/server/onnx/metadata.h"
#include "daggerfleet/server/rpc/trainer_uploads.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/v1/service.grpc.pb.h"

namespace daggerfleet {
namespace {

constexpr int64_t kMaxModelBytes = 1024 * kMiB;
// A smaller file is written with its version's record, which saves a sync.
constexpr int64_t kMinStagedBytes = 4 * kMiB;
constexpr absl::Duration kMemoryTimeout = absl::Seconds(60);
constexpr absl::Duration kMemoryPollInterval = absl::Milliseconds(20);

// Returns the bytes to reserve for a file of `size`.
absl::StatusOr<int64_t> CheckModelSize(const TrainingMemory& memory, std::string_view run_name,
                                       int64_t size) {
  if (size < 0 || size > kMaxModelBytes)
    return InvalidArgument("model: expected at most %d MiB, got %d bytes", kMaxModelBytes / kMiB,
                           size);
  return memory.PlanUpload(run_name, size);
}

// Writes the data of `request` and of the following messages to `file`, and returns its size.
absl::StatusOr<int64_t> ReceiveModel(const TrainingMemory& memory, v1::PublishRequest request,
                                     grpc::ServerReader<v1::PublishRequest>& reader,
                                     const ScratchFile& file) {
  const std::string run_name = request.run().run();
  const int64_t stated_size = request.total_bytes();
  ABSL_RETURN_IF_ERROR(CheckModelSize(memory, run_name, stated_size).status());
  int64_t size = 0;
  while (true) {
    ABSL_RETURN_IF_ERROR(
        CheckModelSize(memory, run_name, size + std::ssize(request.data())).status());
    file.Write(size, std::as_bytes(std::span(request.data())));
    size += std::ssize(request.data());
    if (request.last()) break;
    if (!reader.Read(&request)) return MissingFieldError("last");
  }
  if (stated_size != 0 && stated_size != size)
    return InvalidArgument("total_bytes: %d were stated, but %d were sent", stated_size, size);
  return size;
}

absl::Status WaitForMemory(const CallContext& call, TrainingMemory::Reservation& reservation) {
  const absl::Time deadline = SteadyNow() + kMemoryTimeout;
  while (true) {
    absl::Status status = reservation.TryAcquire();
    if (status.ok() || SteadyNow() > deadline) return status;
    ABSL_RETURN_IF_ERROR(call.CheckNotRevoked());
    absl::SleepFor(kMemoryPollInterval);
  }
}

}  // namespace

absl::StatusOr<ModelPublisher::Result> ModelPublisher::Publish(
    const CallContext& call, grpc::ServerReader<v1::PublishRequest>& reader) {
  v1::PublishRequest request;
  if (!reader.Read(&request)) return MissingFieldError("run");
  ABSL_ASSIGN_OR_RETURN(const Target target, FindTarget(call, request.run()));
  const bool initializes_weights = request.initializes_weights();
  const std::string& run_name = target.run.run();

  std::optional<TrainingMemory::Reservation> reservation;
  std::string file;
  ABSL_RETURN_IF_ERROR(
      CatchExceptions(absl::StatusCode::kUnavailable, "model", [&]() -> absl::Status {
        const ScratchFile scratch_file(store_.directory());
        ABSL_ASSIGN_OR_RETURN(const int64_t size, ReceiveModel(*target.memory, std::move(request),
                                                               reader, scratch_file));
        ABSL_ASSIGN_OR_RETURN(const int64_t reserved_bytes,
                              CheckModelSize(*target.memory, run_name, size));
        ABSL_RETURN_IF_ERROR(
            WaitForMemory(call, reservation.emplace(*target.memory, run_name, reserved_bytes)));
        file.resize(size);
        scratch_file.Read(0, std::as_writable_bytes(std::span(file)));
        return absl::OkStatus();
      }));
  absl::StatusOr<v1::Version> version = initializes_weights
                                            ? PublishInitialPolicy(call, target, std::move(file))
                                            : PublishVersion(call, target, std::move(file));
  if (!version.ok())
    return initializes_weights ? PrefixError("initial_policy", version.status()) : version.status();
  return Result{.run_name = run_name, .version = *std::move(version)};
}

absl::StatusOr<ModelPublisher::Target> ModelPublisher::FindTarget(const CallContext& call,
                                                                  const v1::RunRequest& request) {
  Target target{.run = request};
  ABSL_RETURN_IF_ERROR(ReadRun(call, request, [&](const Run& run, CommitGroup&) {
    target.run.set_id(run.definition().id());
    return absl::OkStatus();
  }));
  ABSL_RETURN_IF_ERROR(commit_loop().Read([&](const RunManager& runs, CommitGroup&) {
    target.memory = &runs.training_memory();
    return absl::OkStatus();
  }));
  return target;
}

absl::StatusOr<v1::Version> ModelPublisher::PublishVersion(const CallContext& call,
                                                           const Target& target, std::string file) {
  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(const RunSnapshot snapshot, GetRunSnapshot(call, target.run));
  ABSL_ASSIGN_OR_RETURN(TrainingResult result, ValidateModel(snapshot, std::move(file)));
  std::shared_ptr<std::string> served_file;
  if (std::ssize(result.policy_bytes) >= kMinStagedBytes) {
    ABSL_ASSIGN_OR_RETURN(
        result.staged_policy,
        store_.StageBlob(keys::MakeDataPrefix(target.run.id()), result.policy_bytes));
    served_file = std::make_shared<std::string>(std::exchange(result.policy_bytes, {}));
    AppendThresholdsMetadata(result.record.version().thresholds(), *served_file);
  }
  v1::Version version;
  ABSL_RETURN_IF_ERROR(
      WriteRun(call, target.run, [&](Run& run, CommitGroup& group) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(version,
                              run.training().PublishUploadedVersion(group, std::move(result)));
        if (served_file != nullptr) run.policy_files().SetFile(version.number(), served_file);
        return absl::OkStatus();
      }));
  return version;
}

absl::StatusOr<v1::Version> ModelPublisher::PublishInitialPolicy(const CallContext& call,
                                                                 const Target& target,
                                                                 std::string file) {
  const absl::MutexLock lock(mu_);
  const std::string key = MakeInitialPolicyKey(target.run.id());
  ABSL_ASSIGN_OR_RETURN(RunSnapshot snapshot, GetRunSnapshot(call, target.run));
  v1::Version version;
  if (const auto stored = store_.Get(key); stored.ok() && *stored == file) return version;

  ABSL_ASSIGN_OR_RETURN(snapshot.definition,
                        AdoptInitialModel(std::move(snapshot.definition), file));
  ABSL_RETURN_IF_ERROR(target.memory->CheckRunFits(snapshot.definition));
  ABSL_ASSIGN_OR_RETURN(TrainingResult result, ValidateModel(snapshot, file));
  ABSL_RETURN_IF_ERROR(commit_loop().Write([&](RunManager& runs,
                                               CommitGroup& group) -> absl::Status {
    ABSL_RETURN_IF_ERROR(call.CheckNotRevoked());
    ABSL_ASSIGN_OR_RETURN(Run * run, runs.FindRun(target.run));
    ABSL_RETURN_IF_ERROR(run->training().CheckAcceptsUpload(result.record.version().number()));
    ABSL_ASSIGN_OR_RETURN(
        run, runs.SetInitialModel(group, target.run, snapshot.definition.initial_model()));
    group.transaction.Put(key, std::move(file));
    run->training().ResetTraining(group);
    return SetResponse(run->training().PublishUploadedVersion(group, std::move(result)), &version);
  }));
  return version;
}

absl::StatusOr<TrainingResult> ModelPublisher::ValidateModel(const RunSnapshot& snapshot,
                                                             std::string file) {
  return ExternalLearner(datasets_, snapshot.definition, std::move(file))
      .Train({.snapshot = snapshot.dataset, .version = snapshot.status.versions() + 1}, {});
}

}  // namespace daggerfleet
