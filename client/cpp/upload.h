// Streams batches of any total size to a run, which stores all of them or none.

#ifndef DAGGERFLEET_CLIENT_CPP_UPLOAD_H_
#define DAGGERFLEET_CLIENT_CPP_UPLOAD_H_

#include <functional>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

class Channel;

// Sends one batch, and blocks while the server is behind. An error means that the upload has ended.
using BatchSink = absl::FunctionRef<absl::Status(v1::Batch)>;
// Passes every batch to the sink, and returns the first error. It is called again for each retry,
// and must then produce the same batches.
using BatchSource = std::function<absl::Status(BatchSink)>;

// `batches` must outlive the result.
BatchSource MakeBatchSource(std::span<const v1::Batch> batches);

struct UploadOptions {
  // Identify the upload by a hash of its uncompressed columns, and not by `hello.stream_id`.
  bool deduplicate_by_content = false;
  // A column that the hash does not cover.
  std::string unhashed_column;
};

// Compresses frames as the config of `run` requests, and returns once the batches are durable.
// Returns false, and stores nothing, if the run already has this upload. After a broken connection
// it retries for up to the channel's connect timeout. An error from `source` is returned unchanged,
// and nothing is stored.
absl::StatusOr<bool> UploadBatches(const Channel& channel, const v1::Run& run,
                                   const v1::Hello& hello, const BatchSource& source,
                                   const UploadOptions& options = {});

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CLIENT_CPP_UPLOAD_H_
