#include "daggerfleet/server/coordinator/batch_preparer.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "daggerfleet/core/data/frame_codec.h"
#include "daggerfleet/core/data/image_layout.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/coordinator/stream_clock.h"

namespace daggerfleet {
namespace {

// The commit thread writes a record for each. A batch of kChunkBytes cannot have this many.
constexpr int64_t kMaxEpisodesPerBatch = 1 << 17;

absl::Status ValidateEpisodes(const v1::Batch& batch) {
  // QualifyEpisodes() would wrap a larger number around, to the number of another episode.
  if (batch.discard() < 0 || batch.discard() > UINT32_MAX) {
    return InvalidArgument("discard: expected 0 to %d, got %d", UINT32_MAX, batch.discard());
  }
  absl::flat_hash_set<int64_t> ids;
  if (batch.rows() > kMaxEpisodesPerBatch) {
    const ScalarColumn<int64_t> episode_ids(batch, "episode");
    for (int64_t row = 0; row < batch.rows() && std::ssize(ids) <= kMaxEpisodesPerBatch; ++row) {
      ids.insert(episode_ids[row]);
    }
  }
  if (std::max<int64_t>(std::ssize(ids), batch.episodes_size()) > kMaxEpisodesPerBatch) {
    return InvalidArgument("episode: expected at most %d episodes in one batch",
                           kMaxEpisodesPerBatch);
  }
  return absl::OkStatus();
}

}  // namespace

BatchPreparer::BatchPreparer(v1::Spaces spaces)
    : spaces_(std::move(spaces)), schema_(MakeSchema(spaces_)) {}

PreparedBatch BatchPreparer::PrepareBatch(v1::Batch batch) const {
  PreparedBatch prepared;
  prepared.arrival_time_ = GetUnixSeconds();
  absl::Status& status = prepared.validation_status_;
  status = ValidateBatch(schema_, batch);
  if (status.ok()) status = ValidateEpisodes(batch);
  if (status.ok()) status = DecodeSmallFrames(batch);
  if (status.ok()) {
    prepared.storable_ = SplitBatch(spaces_, std::move(batch));
  } else {
    prepared.mutable_fields() = std::move(batch);
  }
  return prepared;
}

PreparedMessage BatchPreparer::PrepareMessage(v1::WorkerMessage message,
                                              double clock_offset) const {
  PreparedBatch batch;
  if (message.has_delivery()) {
    batch = PrepareBatch(std::move(*message.mutable_delivery()->mutable_batch()));
    if (batch.fields().clock_offset() == 0) batch.mutable_fields().set_clock_offset(clock_offset);
    message.mutable_delivery()->clear_batch();
  }
  return {.message = std::move(message), .batch = std::move(batch)};
}

// A record for each row of a small vector would cost the commit thread more than the row's size.
absl::Status BatchPreparer::DecodeSmallFrames(v1::Batch& batch) const {
  for (v1::Column& column : *batch.mutable_columns()) {
    if (column.frames().empty()) continue;
    const v1::Field& field = std::ranges::find(schema_, column.name(), &ColumnSpec::name)->field;
    if (IsStoredAsFrames(field) || GetPixelLayout(field)) continue;
    v1::Batch single_column;
    single_column.set_rows(batch.rows());
    *single_column.add_columns() = std::move(column);
    const absl::Status status = DecodeFrameColumns(single_column);
    column = std::move(*single_column.mutable_columns(0));
    if (!status.ok()) return absl::InvalidArgumentError(status.message());
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
