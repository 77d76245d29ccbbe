#include "daggerfleet/server/dataset/window_sampler.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/dataset/batch_columns.h"
#include "daggerfleet/server/dataset/batch_reading.h"

namespace daggerfleet {
namespace {

constexpr int kMaxWindowLength = 1024;
// A reply exceeds this only if it has a single row.
constexpr int64_t kMaxReplyBytes = 8 * kMiB;
// Leaves room in a message for everything but the windows.
constexpr int64_t kMaxSampleBytes = kMaxMessageBytes - kMiB;
// The size of a sample's `control_mode`, `episode` and `weight`.
constexpr int64_t kStepColumnBytes = sizeof(ControlMode) + sizeof(int64_t) + sizeof(float);
constexpr std::string_view kLoadError = "cannot load the dataset's rows";

int GetShardCount(const v1::SampleRequest& request) { return std::max(request.shards(), 1); }

absl::Status ValidateSampleRequest(const v1::SampleRequest& request) {
  if (request.rows() < 1) {
    return InvalidArgument("rows: expected 1 or more, got %d", request.rows());
  }
  const int shard_count = GetShardCount(request);
  if (request.shard() < 0 || request.shard() >= shard_count) {
    return InvalidArgument("shard: expected 0 to %d, got %d", shard_count - 1, request.shard());
  }
  if (std::min(request.past(), request.future()) < 0 ||
      std::max(request.past(), request.future()) > kMaxWindowLength) {
    return InvalidArgument("past and future: expected 0 to %d, got %d and %d", kMaxWindowLength,
                           request.past(), request.future());
  }
  return absl::OkStatus();
}

WindowLengths GetWindowLengths(const v1::SampleRequest& request) {
  return {.past = std::max(request.past(), 1), .future = std::max(request.future(), 1)};
}

v1::Column& AddColumn(std::string_view name, std::string_view dtype, v1::Batch& batch) {
  v1::Column& column = *batch.add_columns();
  column.set_name(name);
  column.set_dtype(dtype);
  return column;
}

}  // namespace

WindowSampler::WindowSampler(const Store& store, store::RunDefinition run, MemoryBudget& budget)
    : run_(std::move(run)),
      columns_(MakeStoredColumns(run_.spaces())),
      thresholds_(store, run_),
      rows_(columns_.back().offset + columns_.back().size, &budget),
      label_statistics_(
          std::vector(GetElementCount(run_.spaces().action()), OutlierRule::kConservative)),
      dataset_(store, run_, {this}) {}

std::vector<WindowSampler::StoredColumn> WindowSampler::MakeStoredColumns(
    const v1::Spaces& spaces) {
  const std::vector<ColumnSpec> schema = MakeSchema(spaces);
  std::vector<ColumnSpec> specs(schema.begin(), schema.begin() + spaces.observation_size());
  for (const std::string_view name : {"label", "masked", "control_mode", "episode"}) {
    specs.push_back(*std::ranges::find(schema, name, &ColumnSpec::name));
  }
  std::vector<StoredColumn> columns;
  int64_t offset = 0;
  for (ColumnSpec& spec : specs) {
    const int64_t size = GetRowSize(spec.field);
    columns.push_back({.spec = std::move(spec), .offset = offset, .size = size});
    offset += size;
  }
  return columns;
}

absl::Status WindowSampler::CatchUp(const DatasetSnapshot& snapshot) {
  const absl::MutexLock lock(mu_);
  ABSL_RETURN_IF_ERROR(CatchExceptions(absl::StatusCode::kUnavailable, kLoadError, [&] {
    mu_.AssertHeld();
    return dataset_.CatchUp(snapshot);
  }));
  if (HasRowRevisions(snapshot, linked_snapshot_)) {
    windows_.ClearLinks();
    linked_snapshot_ = snapshot;
  }
  return absl::OkStatus();
}

void WindowSampler::ClearRows() {
  mu_.AssertHeld();
  rows_.Clear();
  windows_ = {};
  label_statistics_.Clear();
}

void WindowSampler::ConsumeRows(const v1::Batch& batch, std::span<const RowId> ids) {
  mu_.AssertHeld();
  // If this catch-up fails, no weights arrive for the new labels.
  SetWeights({});
  StoreRows(batch);
  const BatchColumns source(run_.spaces(), batch);
  for (int64_t row = 0; row < batch.rows(); ++row) {
    windows_.AddLabel(ids[row]);
    std::vector<double> elements =
        AsDoubles(Value::FromBytes(run_.spaces().action().dtype(), source.GetLabel(row)));
    const std::string_view mask = source.GetLabelMask(row);
    for (size_t i = 0; i < mask.size(); ++i) {
      if (mask[i] != 0) elements[i] = NAN;
    }
    label_statistics_.AddRow(elements);
  }
}

void WindowSampler::SetWeights(const LabelWeights& weights) {
  mu_.AssertHeld();
  weights_ = weights;
  shard_weights_.clear();
}

void WindowSampler::StoreRows(const v1::Batch& batch) {
  std::vector<std::string_view> sources;
  sources.reserve(columns_.size());
  for (const StoredColumn& column : columns_) {
    sources.push_back(GetColumnBytes(batch, column.spec.name));
  }
  const ControlModeColumn control_modes(batch);
  for (int64_t row = 0; row < batch.rows(); ++row) {
    std::byte* const stored_row = rows_.Append();
    for (const auto& [column, source] : std::views::zip(columns_, sources)) {
      if (source.empty()) {
        std::memset(stored_row + column.offset, 0, column.size);
      } else {
        std::memcpy(stored_row + column.offset, &source[row * column.size], column.size);
      }
    }
    stored_row[step_columns().front().offset] = static_cast<std::byte>(control_modes[row]);
  }
}

absl::StatusOr<v1::Batch> WindowSampler::SampleWindows(const v1::SampleRequest& request) {
  ABSL_RETURN_IF_ERROR(ValidateSampleRequest(request));
  const WindowLengths lengths = GetWindowLengths(request);
  const int64_t observation_bytes = label_columns().front().offset;
  const int64_t label_bytes = step_columns().front().offset - observation_bytes;
  const int64_t sample_bytes =
      lengths.past * observation_bytes + lengths.future * label_bytes + kStepColumnBytes;
  if (sample_bytes > kMaxSampleBytes) {
    return InvalidArgument("past and future: expected at most %d MiB for one row, got %d bytes",
                           kMaxSampleBytes / kMiB, sample_bytes);
  }
  const int64_t row_count = std::clamp<int64_t>(kMaxReplyBytes / sample_bytes, 1, request.rows());
  return CatchExceptions(absl::StatusCode::kUnavailable, kLoadError,
                         [&]() -> absl::StatusOr<v1::Batch> {
                           {
                             const absl::ReaderMutexLock lock(mu_);
                             if (IsPrepared(request)) return SamplePrepared(request, row_count);
                           }
                           const absl::MutexLock lock(mu_);
                           ABSL_RETURN_IF_ERROR(PrepareRequest(request));
                           return SamplePrepared(request, row_count);
                         });
}

bool WindowSampler::IsPrepared(const v1::SampleRequest& request) const {
  const bool has_weights =
      weights_.is_uniform() || GetShardCount(request) == 1 ||
      (GetShardCount(request) == shard_count_ && shard_weights_.contains(request.shard()));
  return has_weights && windows_.CoversWindows(GetWindowLengths(request));
}

absl::Status WindowSampler::PrepareRequest(const v1::SampleRequest& request) {
  if (!weights_.is_uniform() && GetShardCount(request) > 1) {
    if (std::exchange(shard_count_, request.shards()) != request.shards()) shard_weights_.clear();
    shard_weights_[request.shard()] = weights_.SelectShard(request.shard(), shard_count_);
  }
  const StoredDataset& stored = dataset_.stored();
  const auto load_steps = [&](const StoredBatch& batch, std::span<const int64_t> rows) {
    const auto store_chunk = [&](v1::Batch& chunk, std::span<const int64_t> chunk_rows) {
      mu_.AssertHeld();
      // If the buffer fails partway, the positions of later rows must still agree with the index.
      const int64_t first_position = rows_.row_count();
      const absl::Cleanup add_stored_steps = [&] {
        mu_.AssertHeld();
        for (const int64_t row : chunk_rows.first(rows_.row_count() - first_position)) {
          windows_.AddStep({.batch_number = batch.number, .row = row});
        }
      };
      StoreRows(chunk);
      return absl::OkStatus();
    };
    return ReadRowChunks(stored, batch, rows, GetObservationSize(run_.spaces()), store_chunk);
  };
  return windows_.LinkWindows(stored, GetWindowLengths(request), load_steps);
}

absl::StatusOr<v1::Batch> WindowSampler::SamplePrepared(const v1::SampleRequest& request,
                                                        int64_t row_count) {
  v1::Batch batch;
  std::vector<int64_t> anchors;
  std::vector<float> weights;
  for (const int64_t label_index : SampleLabelIndices(request, row_count)) {
    anchors.push_back(windows_.GetLabelPosition(label_index));
    weights.push_back(static_cast<float>(weights_.GetWeight(label_index)));
  }
  if (anchors.empty()) return batch;
  batch.set_rows(row_count);
  const WindowLengths lengths = GetWindowLengths(request);
  Windows past = MakePastWindows(anchors, lengths.past);
  GatherColumns(observation_columns(), past.positions, request.past(), batch);

  const Windows future = MakeFutureWindows(anchors, lengths.future);
  GatherColumns(label_columns(), future.positions, request.future(), batch);
  const int64_t mask_size = label_columns().back().size;
  char* const masks = batch.mutable_columns()->rbegin()->mutable_data()->data();
  for (int64_t i = 0; i < std::ssize(future.is_valid); ++i) {
    if (future.is_valid[i] == 0) std::memset(masks + i * mask_size, 1, mask_size);
  }

  if (request.past() > 0) {
    v1::Column& column = AddColumn("past_valid", "bool", batch);
    column.add_shape(lengths.past);
    column.set_data(std::move(past.is_valid));
  }
  GatherColumns(step_columns(), anchors, /*window_length=*/0, batch);
  AddColumn("weight", "float32", batch).set_data(AsBytes<float>(weights));
  ABSL_RETURN_IF_ERROR(attributes_.FillAttributes(dataset_.stored(), batch));
  return batch;
}

std::vector<int64_t> WindowSampler::SampleLabelIndices(const v1::SampleRequest& request,
                                                       int64_t count) const {
  const int64_t shard_count = GetShardCount(request);
  const int64_t shard_size =
      (windows_.label_count() - request.shard() + shard_count - 1) / shard_count;
  if (shard_size == 0) return {};
  const LabelWeights& weights =
      weights_.is_uniform() || shard_count == 1 ? weights_ : shard_weights_.at(request.shard());
  Random random(request.seed(), request.shard());
  std::vector<int64_t> label_indices(count);
  for (int64_t& label_index : label_indices) {
    const int64_t index_in_shard = weights.is_uniform()
                                       ? random.UniformInt(shard_size)
                                       : weights.FindLabel(random.Uniform(), 0, shard_size);
    label_index = index_in_shard * shard_count + request.shard();
  }
  return label_indices;
}

WindowSampler::Windows WindowSampler::MakePastWindows(std::span<const int64_t> anchors,
                                                      int64_t length) const {
  Windows windows{.positions = std::vector<int64_t>(anchors.size() * length),
                  .is_valid = std::string(anchors.size() * length, 1)};
  for (int64_t k = 0; k < std::ssize(anchors); ++k) {
    int64_t slot = (k + 1) * length - 1;
    int64_t position = windows.positions[slot] = anchors[k];
    while (--slot >= k * length) {
      const int64_t previous = windows_.GetLinks(position).previous;
      if (previous == WindowIndex::kNoPosition) {
        windows.is_valid[slot] = 0;
      } else {
        position = previous;
      }
      windows.positions[slot] = position;
    }
  }
  return windows;
}

WindowSampler::Windows WindowSampler::MakeFutureWindows(std::span<const int64_t> anchors,
                                                        int64_t length) const {
  Windows windows{.positions = std::vector<int64_t>(anchors.size() * length),
                  .is_valid = std::string(anchors.size() * length, 0)};
  for (int64_t k = 0; k < std::ssize(anchors); ++k) {
    const int64_t end_slot = (k + 1) * length;
    int64_t position = anchors[k];
    for (int64_t slot = k * length; slot < end_slot;) {
      const WindowIndex::Links links =
          slot + 1 < end_slot ? windows_.GetLinks(position) : WindowIndex::Links{};
      const int64_t next_slot = links.next_label == WindowIndex::kNoPosition
                                    ? end_slot
                                    : std::min(end_slot, slot + links.next_label_distance);
      windows.is_valid[slot] = 1;
      while (slot < next_slot) windows.positions[slot++] = position;
      position = links.next_label;
    }
  }
  return windows;
}

void WindowSampler::GatherColumns(std::span<const StoredColumn> columns,
                                  std::span<const int64_t> positions, int window_length,
                                  v1::Batch& batch) const {
  std::vector<const std::byte*> rows(positions.size());
  rows_.Fetch(positions, rows);
  for (const StoredColumn& stored : columns) {
    v1::Column& column = AddColumn(stored.spec.name, stored.spec.field.dtype(), batch);
    if (window_length > 0) column.add_shape(window_length);
    column.mutable_shape()->MergeFrom(stored.spec.field.shape());
    column.mutable_data()->resize_and_overwrite(
        stored.size * rows.size(), [&](char* data, size_t total_bytes) {
          for (size_t k = 0; k < rows.size(); ++k) {
            std::memcpy(data + k * stored.size, rows[k] + stored.offset, stored.size);
          }
          return total_bytes;
        });
  }
}

int64_t WindowSampler::GetLabelCount() const {
  const absl::ReaderMutexLock lock(mu_);
  return dataset_.label_count();
}

std::vector<double> WindowSampler::ComputeActionScale() const {
  const v1::Field& action = run_.spaces().action();
  std::vector<double> scale(GetElementCount(action), 1);
  if (action.kind() != v1::Field::BOX) return scale;
  const absl::ReaderMutexLock lock(mu_);
  for (int64_t i = 0; i < std::ssize(scale); ++i) {
    const double deviation = label_statistics_.Summarize(i).standard_deviation;
    if (deviation > 0) scale[i] = deviation;
  }
  return scale;
}

absl::Status WindowSampler::EstimateThresholds(const Policy& policy, store::VersionRecord& record) {
  const absl::MutexLock thresholds_lock(thresholds_mu_);
  absl::ReleasableMutexLock lock(mu_);
  const DatasetSnapshot snapshot = dataset_.stored().snapshot();
  lock.Release();
  return thresholds_.EstimateThresholds(snapshot, policy, record);
}

}  // namespace daggerfleet
