#include "daggerfleet/client/cpp/upload.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "daggerfleet/client/cpp/channel.h"
#include "daggerfleet/core/data/frame_codec.h"
#include "daggerfleet/core/util/credentials.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {
namespace {

constexpr absl::Duration kRetryDelay = absl::Milliseconds(100);

// Stores contain these hashes, so the algorithm must not change.
class ContentHash {
 public:
  void AddBatch(const v1::Batch& batch, std::string_view unhashed_column) {
    for (const v1::Column& column : batch.columns()) {
      if (column.name() == unhashed_column) continue;
      column_hashes_ += column.name() + HashSecret(column.data());
      for (const v1::Column::Frame& frame : column.frames()) {
        column_hashes_ += HashSecret(frame.data());
      }
    }
    if (column_hashes_.size() > 16 * kMiB) column_hashes_ = Finish();
  }

  std::string Finish() const { return HashSecret(column_hashes_); }

 private:
  std::string column_hashes_;
};

// Makes one AddData call.
absl::StatusOr<bool> TryUpload(const Channel& channel, const v1::Run& run, const v1::Hello& hello,
                               const BatchSource& source, const UploadOptions& options) {
  grpc::ClientContext context;
  ABSL_RETURN_IF_ERROR(channel.PrepareCall(context, absl::InfiniteDuration()));
  v1::AddDataResponse response;
  const auto writer = channel.stub().AddData(&context, &response);
  v1::AddDataRequest first_request;
  *first_request.mutable_hello() = hello;
  first_request.mutable_hello()->set_time(absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()));
  bool is_open = writer->Write(first_request);

  ContentHash hash;
  const auto send_batch = [&](v1::Batch batch) {
    if (options.deduplicate_by_content) hash.AddBatch(batch, options.unhashed_column);
    EncodeFrameColumns(run.spaces(), run.config().storage().jpeg_quality(), batch);
    v1::AddDataRequest request;
    *request.mutable_batch() = std::move(batch);
    is_open = is_open && writer->Write(request);
    return is_open ? absl::OkStatus() : absl::AbortedError("the upload has ended");
  };
  absl::Status source_status = is_open ? source(send_batch) : absl::OkStatus();
  if (is_open && !source_status.ok()) {
    context.TryCancel();
    writer->Finish();
    return source_status;
  }
  if (is_open) {
    v1::AddDataRequest last_request;
    last_request.set_last(true);
    if (options.deduplicate_by_content) last_request.set_stream_id(hash.Finish());
    writer->WriteLast(last_request, {});
  }
  ABSL_RETURN_IF_ERROR(channel.ConvertStatus(writer->Finish()));
  return !response.repeated();
}

}  // namespace

BatchSource MakeBatchSource(std::span<const v1::Batch> batches) {
  return [batches](BatchSink sink) -> absl::Status {
    for (const v1::Batch& batch : batches) ABSL_RETURN_IF_ERROR(sink(batch));
    return absl::OkStatus();
  };
}

absl::StatusOr<bool> UploadBatches(const Channel& channel, const v1::Run& run,
                                   const v1::Hello& hello, const BatchSource& source,
                                   const UploadOptions& options) {
  // A retry is safe even if only the response was lost, because the server deduplicates by id.
  absl::Time retry_deadline = absl::InfiniteFuture();
  for (;; absl::SleepFor(kRetryDelay)) {
    absl::StatusOr<bool> was_added = TryUpload(channel, run, hello, source, options);
    // The timeout starts at the first failure, because the first attempt can take hours.
    retry_deadline = std::min(retry_deadline, absl::Now() + channel.connect_timeout());
    if (!absl::IsUnavailable(was_added.status()) || absl::Now() >= retry_deadline) return was_added;
  }
}

}  // namespace daggerfleet
