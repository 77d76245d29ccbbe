#include "daggerfleet/server/rpc/trainer_uploads.h"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/coordinator/import_stager.h"
#include "daggerfleet/server/coordinator/label_bounds.h"
#include "daggerfleet/server/coordinator/stream_clock.h"
#include "daggerfleet/v1/service.grpc.pb.h"

namespace daggerfleet {
namespace {

// A call that buffers this much is staged, in commits of this size.
constexpr int64_t kMaxBufferedBytes = 4 * kMiB;
// What a batch, and each record that it adds, count for beyond their size. This bounds the time of
// a commit that has many small records.
constexpr int64_t kRecordOverheadBytes = 1024;

int64_t EstimateCostBytes(const StorableBatch& storable) {
  const v1::Batch& batch = storable.batch();
  int64_t record_count = 1 + batch.episodes_size() + batch.rows() * std::ssize(storable.frames);
  const ScalarColumn<int64_t> episode_ids(batch, "episode");
  for (int64_t row = 1; row < batch.rows(); ++row) {
    if (episode_ids[row] != episode_ids[row - 1]) ++record_count;
  }
  return storable.CountBytes() + record_count * kRecordOverheadBytes;
}

// One AddData call. Not thread-safe.
class DataUpload {
 public:
  DataUpload(Store& store, CommitLoop& commit_loop, ByteBudget& budget, const CallContext& call,
             v1::Hello hello)
      : store_(store),
        commit_loop_(commit_loop),
        budget_(budget),
        call_(call),
        hello_(std::move(hello)),
        sender_(MakeSender(call, hello_)) {}
  DataUpload(const DataUpload&) = delete;
  ~DataUpload() { budget_.Release(buffered_bytes_); }

  absl::Status CheckHello() {
    return commit_loop_.Read([&](RunManager& runs, CommitGroup&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(Run* const run, FindRun(runs));
      v1::Hello hello = hello_;
      if (hello.stream_id().empty()) hello.set_stream_id("in the last message");
      ABSL_RETURN_IF_ERROR(run->ingest().ValidateHello(hello));
      hello_.mutable_run()->set_id(run->definition().id());
      preparer_ = run->batch_preparer();
      label_bounds_ = std::make_unique<LabelBounds>(preparer_->spaces().action());
      return absl::OkStatus();
    });
  }

  absl::Status AddBatch(v1::Batch batch) {
    if (batch.assignment() != 0 || batch.purpose() != v1::Batch::TRAINING) {
      return InvalidArgument(
          "assignment: expected 0 and the purpose TRAINING in imported data, got %d and %s",
          batch.assignment(), v1::Batch::Purpose_Name(batch.purpose()));
    }
    PreparedBatch& prepared = batches_.emplace_back(preparer_->PrepareBatch(std::move(batch)));
    ABSL_RETURN_IF_ERROR(prepared.validation_status());
    v1::Batch& fields = prepared.mutable_fields();
    label_bounds_->AddBatch(fields);
    fields.set_source(hello_.source());
    fields.set_token(sender_.token);
    AlignImportClock(prepared.arrival_time(), sender_.clock_offset, fields);
    prepared.storable().record.set_imported(true);

    const int64_t size = EstimateCostBytes(prepared.storable());
    buffered_bytes_ += size;
    const bool is_within_budget = budget_.Charge(size);
    if (is_within_budget && buffered_bytes_ < kMaxBufferedBytes) return absl::OkStatus();
    return StageBatches();
  }

  absl::StatusOr<v1::AddDataResponse> Commit(const std::string& final_stream_id) {
    if (!final_stream_id.empty()) hello_.set_stream_id(final_stream_id);
    ABSL_RETURN_IF_ERROR(label_bounds_->CheckLabels());
    if (stager_ != nullptr) ABSL_RETURN_IF_ERROR(StageBatches());
    v1::AddDataResponse response;
    ABSL_RETURN_IF_ERROR(
        commit_loop_.Write([&](RunManager& runs, CommitGroup& group) -> absl::Status {
          ABSL_ASSIGN_OR_RETURN(Run* const run, FindRun(runs));
          const StagedImport* const staged = stager_ != nullptr ? &stager_->staged() : nullptr;
          ABSL_ASSIGN_OR_RETURN(
              response, run->ingest().CommitImport(group, hello_, sender_, staged, batches_));
          // Even a commit that reports an error may turn out to be durable.
          if (staged != nullptr && !response.repeated()) stager_->KeepSegment();
          return absl::OkStatus();
        }));
    return response;
  }

 private:
  absl::StatusOr<Run*> FindRun(RunManager& runs) const {
    ABSL_RETURN_IF_ERROR(call_.CheckNotRevoked());
    ABSL_RETURN_IF_ERROR(call_.CheckRunAccess(hello_.run().run()));
    return runs.FindRun(hello_.run(), call_.principal().token.run());
  }

  absl::Status StageBatches() {
    if (stager_ == nullptr) {
      ABSL_RETURN_IF_ERROR(commit_loop_.Write([&](RunManager& runs, CommitGroup&) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(Run* const run, FindRun(runs));
        stager_ = std::make_unique<ImportStager>(store_, run->ingest().AllocateOrigin());
        return absl::OkStatus();
      }));
    } else {
      // A long upload ends as soon as its run is deleted or its token is revoked.
      ABSL_RETURN_IF_ERROR(commit_loop_.Read(
          [&](RunManager& runs, CommitGroup&) { return FindRun(runs).status(); }));
    }
    ABSL_RETURN_IF_ERROR(stager_->WriteBatches(batches_));
    batches_.clear();
    budget_.Release(std::exchange(buffered_bytes_, 0));
    return absl::OkStatus();
  }

  Store& store_;
  CommitLoop& commit_loop_;
  ByteBudget& budget_;
  const CallContext& call_;
  v1::Hello hello_;
  const Sender sender_;

  // CheckHello() sets these two.
  std::shared_ptr<const BatchPreparer> preparer_;
  std::unique_ptr<LabelBounds> label_bounds_;
  std::vector<PreparedBatch> batches_;
  int64_t buffered_bytes_ = 0;
  std::unique_ptr<ImportStager> stager_;  // Null while the call is small.
};

}  // namespace

absl::StatusOr<v1::AddDataResponse> ReceiveData(Store& store, CommitLoop& commit_loop,
                                                AdmissionController& admission,
                                                const CallContext& call,
                                                const grpc::ServerContext& context,
                                                grpc::ServerReader<v1::AddDataRequest>& reader) {
  v1::AddDataRequest request;
  if (!reader.Read(&request)) return MissingFieldError("last");
  if (!request.has_hello()) {
    return InvalidArgument("hello: expected it in the first message of the stream");
  }
  DataUpload upload(store, commit_loop, admission.upload_budget(), call,
                    std::move(*request.mutable_hello()));
  ABSL_RETURN_IF_ERROR(upload.CheckHello());
  while (true) {
    if (request.has_batch()) {
      ABSL_RETURN_IF_ERROR(upload.AddBatch(std::move(*request.mutable_batch())));
    }
    if (request.last()) break;
    if (!reader.Read(&request)) {
      return context.IsCancelled() ? absl::CancelledError() : MissingFieldError("last");
    }
  }
  if (context.IsCancelled()) return absl::CancelledError();
  return upload.Commit(request.stream_id());
}

Sender MakeSender(const CallContext& call, const v1::Hello& hello) {
  const double now = GetUnixSeconds();
  return {.token = call.principal().token.name(),
          .is_admin = call.is_admin(),
          .hello_time = now,
          .clock_offset = hello.has_time() ? now - hello.time() : 0};
}

absl::Status MissingFieldError(std::string_view field) {
  return InvalidArgument("%s: the stream ended before a message set this field", field);
}

}  // namespace daggerfleet
