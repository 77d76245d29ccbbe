#include "daggerfleet/server/store/stored_dataset.h"

#include <algorithm>
#include <iterator>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/frame_codec.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/record_reading.h"
#include "daggerfleet/server/store/retractions.h"
#include "daggerfleet/server/store/row_summarizer.h"

namespace daggerfleet {
namespace {

// With more new batches than this, reading every episode record is usually faster than finding the
// episodes that have changed.
constexpr int64_t kMaxBatchesToFindChanges = 2048;

absl::Status MissingRecordError() { return absl::DataLossError("the record is missing"); }

int64_t GetEpisodeId(const store::EpisodeRecord& record) { return record.attributes().episode(); }

// Visits the records of one kind in a segment.
template <typename Record>
absl::Status ScanSegment(const Store& store, const store::Segment& segment, std::string_view kind,
                         absl::FunctionRef<absl::Status(Record&)> visit) {
  const std::string prefix = keys::MakeSegmentPrefix(segment.id(), kind);
  return store.ScanRecords<Record>(prefix, keys::MakePrefixEnd(prefix), visit);
}

v1::Column SelectRows(const v1::Column& column, int64_t row_count, std::span<const int64_t> rows) {
  if (std::ssize(rows) == row_count) return column;
  v1::Column selected;
  selected.set_name(column.name());
  selected.set_dtype(column.dtype());
  *selected.mutable_shape() = column.shape();
  const size_t row_size = column.data().size() / row_count;
  std::string& data = *selected.mutable_data();
  data.reserve(rows.size() * row_size);
  for (const int64_t row : rows) data.append(column.data(), row * row_size, row_size);
  return selected;
}

// Copies every field that describes the whole batch.
v1::Batch CopyHeader(const v1::Batch& batch) {
  v1::Batch header;
  header.set_expert_calls(batch.expert_calls());
  header.set_assignment(batch.assignment());
  header.set_offset(batch.offset());
  *header.mutable_results() = batch.results();
  header.set_source(batch.source());
  header.set_token(batch.token());
  header.set_clock_offset(batch.clock_offset());
  return header;
}

void SortAndDeduplicate(std::vector<int64_t>& ids) {
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
}

}  // namespace

std::vector<int64_t> StoredBatch::ListVisibleRows() const {
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < std::ssize(hidden); ++row) {
    if (!hidden[row]) rows.push_back(row);
  }
  return rows;
}

absl::StatusOr<StoredDataset> StoredDataset::Open(const Store& store,
                                                  const store::RunDefinition& run,
                                                  DatasetSnapshot snapshot) {
  StoredDataset dataset(store, nullptr, run, std::move(snapshot));
  ABSL_RETURN_IF_ERROR(store.ScanRecords<store::EpisodeRowCount>(
      keys::MakeDiscardKey(run.id(), 0),
      keys::MakeDiscardKey(run.id(), dataset.snapshot_.discard_count),
      [&](const store::EpisodeRowCount& discard) {
        dataset.discarded_episodes_.insert(discard.episode());
        return absl::OkStatus();
      }));
  // It is read last, so that it fails if a deletion has removed the discards.
  ABSL_RETURN_IF_ERROR(dataset.LoadSegments());
  return dataset;
}

absl::StatusOr<StoredDataset> StoredDataset::OpenUncommitted(Transaction& transaction,
                                                             const store::RunDefinition& run,
                                                             DatasetSnapshot snapshot) {
  StoredDataset dataset(transaction.store(), &transaction, run, std::move(snapshot));
  ABSL_RETURN_IF_ERROR(dataset.LoadSegments());
  return dataset;
}

absl::StatusOr<StoredBatch> StoredDataset::ReadBatch(int64_t number) const {
  if (IsDamaged(number)) return ParseBatch(number, MissingRecordError());
  const store::Segment& segment = FindSegment(number);
  const absl::StatusOr<std::optional<std::string>> value =
      GetValue(keys::MakeBatchRecordKey(segment.id(), number - segment.first_batch()));
  if (!value.ok()) return ParseBatch(number, value.status());
  if (const std::optional<std::string>& bytes = *value) {
    return ParseBatch(number, std::string_view(*bytes));
  }
  return ParseBatch(number, MissingRecordError());
}

absl::Status StoredDataset::ScanBatches(int64_t begin, int64_t end, BatchVisitor visit) const {
  int64_t number = begin;
  const auto visit_next = [&](const absl::StatusOr<std::string_view>& value) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(StoredBatch batch, ParseBatch(number++, value));
    return visit(batch);
  };
  // A scan skips missing keys, and may skip those that are rewritten meanwhile.
  const auto visit_skipped = [&](int64_t skipped_end) -> absl::Status {
    while (number < skipped_end) {
      ABSL_ASSIGN_OR_RETURN(StoredBatch batch, ReadBatch(number++));
      ABSL_RETURN_IF_ERROR(visit(batch));
    }
    return absl::OkStatus();
  };
  for (int index = 0; index < segments_.segments_size(); ++index) {
    const store::Segment& segment = segments_.segments(index);
    const int64_t segment_end = std::min(end, GetSegmentEnd(index));
    if (number >= segment_end) continue;
    ABSL_RETURN_IF_ERROR(store_->ScanEntries(
        keys::MakeBatchRecordKey(segment.id(), number - segment.first_batch()),
        keys::MakeBatchRecordKey(segment.id(), segment_end - segment.first_batch()),
        [&](const Store::Entry& entry) -> absl::Status {
          const auto offset = keys::ParseSegmentKey(entry.key, segment.id(), keys::kBatchKind);
          if (!offset) return absl::OkStatus();
          ABSL_RETURN_IF_ERROR(visit_skipped(segment.first_batch() + *offset));
          return visit_next(entry.value);
        }));
    ABSL_RETURN_IF_ERROR(visit_skipped(segment_end));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<store::LabelIndexEntry>> StoredDataset::ReadLabelIndex(
    int64_t begin) const {
  std::vector<store::LabelIndexEntry> entries;
  for (int index = 0; index < segments_.segments_size(); ++index) {
    const store::Segment& segment = segments_.segments(index);
    const int64_t first = std::max<int64_t>(begin - segment.first_batch(), 0);
    const int64_t end = GetSegmentEnd(index) - segment.first_batch();
    if (first >= end) continue;
    ABSL_RETURN_IF_ERROR(store_->ScanRecords<store::LabelIndexEntry>(
        keys::MakeLabelIndexKey(segment.id(), first), keys::MakeLabelIndexKey(segment.id(), end),
        [&](store::LabelIndexEntry& entry) {
          entry.set_batch_number(segment.first_batch() + entry.batch_number());
          if (!IsDamaged(entry.batch_number())) entries.push_back(std::move(entry));
          return absl::OkStatus();
        }));
  }
  ABSL_RETURN_IF_ERROR(CheckRunExists());
  return entries;
}

absl::StatusOr<v1::Batch> StoredDataset::ReadRows(const StoredBatch& batch,
                                                  std::span<const int64_t> rows,
                                                  const RowReadOptions& options) const {
  v1::Batch result = CopyHeader(batch.batch());
  if (rows.empty()) return result;
  result.set_rows(std::ssize(rows));
  const auto is_selected = [&](const std::string& name) {
    return !options.observation_columns || !name.starts_with("observation") ||
           std::ranges::contains(*options.observation_columns, name);
  };
  for (const int field_index : batch.record.frame_fields()) {
    if (!is_selected(GetColumnName(run_->spaces().observation(field_index)))) continue;
    ABSL_RETURN_IF_ERROR(
        ReadFrames(batch, field_index, rows, options.decodes_frames, *result.add_columns()));
  }
  for (const v1::Column& column : batch.batch().columns()) {
    if (is_selected(column.name())) {
      *result.add_columns() = SelectRows(column, batch.batch().rows(), rows);
    }
  }
  return result;
}

absl::StatusOr<std::optional<StoredEpisode>> StoredDataset::FindEpisode(int64_t episode_id) const {
  if (IsDiscarded(episode_id)) return std::nullopt;
  StoredEpisode episode{.id = episode_id};
  for (const store::Segment& segment : segments_.segments()) {
    store::EpisodeRecord record;
    ABSL_ASSIGN_OR_RETURN(const bool exists,
                          ReadRecord(keys::MakeEpisodeKey(segment.id(), episode_id), record));
    if (!exists) continue;
    if (record.discarded() && transaction_ != nullptr) return std::nullopt;
    for (int64_t number = 0; number < record.closed_span_count(); ++number) {
      store::Span span;
      ABSL_ASSIGN_OR_RETURN(const bool has_span,
                            ReadRecord(keys::MakeSpanKey(segment.id(), episode_id, number), span));
      if (has_span) ABSL_RETURN_IF_ERROR(AddSpan(segment, std::move(span), episode));
    }
    ABSL_RETURN_IF_ERROR(AddRecord(segment, std::move(record), episode));
  }
  if (!episode.spans.empty()) return episode;
  if (transaction_ == nullptr) ABSL_RETURN_IF_ERROR(CheckRunExists());
  return std::nullopt;
}

absl::StatusOr<std::vector<StoredEpisode>> StoredDataset::ReadEpisodes() const {
  std::vector<StoredEpisode> episodes;
  absl::flat_hash_map<int64_t, size_t> indices;
  const auto get_episode = [&](int64_t id) -> StoredEpisode& {
    const auto [entry, is_inserted] = indices.try_emplace(id, episodes.size());
    if (is_inserted) episodes.push_back({.id = id});
    return episodes[entry->second];
  };
  for (const store::Segment& segment : segments_.segments()) {
    std::vector<store::EpisodeRecord> records;  // Sorted by id.
    ABSL_RETURN_IF_ERROR(ScanSegment<store::EpisodeRecord>(*store_, segment, keys::kEpisodeKind,
                                                           [&](store::EpisodeRecord& record) {
                                                             if (!IsDiscarded(GetEpisodeId(record)))
                                                               records.push_back(std::move(record));
                                                             return absl::OkStatus();
                                                           }));
    ABSL_RETURN_IF_ERROR(
        ScanSegment<store::Span>(*store_, segment, keys::kSpanKind, [&](store::Span& span) {
          const int64_t id = span.episode();
          const auto record = std::ranges::lower_bound(records, id, {}, GetEpisodeId);
          // A span that was closed after the first scan is still the record's `last_span`.
          if (record == records.end() || GetEpisodeId(*record) != id ||
              record->closed_span_count() == 0) {
            return absl::OkStatus();
          }
          record->set_closed_span_count(record->closed_span_count() - 1);
          return AddSpan(segment, std::move(span), get_episode(id));
        }));
    for (store::EpisodeRecord& record : records) {
      StoredEpisode& episode = get_episode(GetEpisodeId(record));
      ABSL_RETURN_IF_ERROR(AddRecord(segment, std::move(record), episode));
    }
  }
  ABSL_RETURN_IF_ERROR(CheckRunExists());
  std::erase_if(episodes, [](const StoredEpisode& episode) { return episode.spans.empty(); });
  const auto get_first_row = [](const StoredEpisode& episode) {
    return episode.spans.front().first_row_id();
  };
  if (!std::ranges::is_sorted(episodes, {}, get_first_row)) {
    std::ranges::sort(episodes, {}, get_first_row);
  }
  return episodes;
}

absl::StatusOr<std::optional<std::vector<int64_t>>> StoredDataset::ListChangedEpisodes(
    const DatasetSnapshot& earlier) const {
  if (snapshot_.retraction_revision != earlier.retraction_revision ||
      snapshot_.damaged_batches != earlier.damaged_batches ||
      snapshot_.batch_count - earlier.batch_count > kMaxBatchesToFindChanges) {
    return std::nullopt;
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<int64_t> ids, ListUpdatedEpisodes(earlier.episode_revision));
  ABSL_RETURN_IF_ERROR(store_->ScanRecords<store::EpisodeRowCount>(
      keys::MakeDiscardKey(run_->id(), earlier.discard_count),
      keys::MakeDiscardKey(run_->id(), snapshot_.discard_count),
      [&](const store::EpisodeRowCount& discard) {
        ids.push_back(discard.episode());
        return absl::OkStatus();
      }));
  ABSL_RETURN_IF_ERROR(
      ScanBatches(earlier.batch_count, snapshot_.batch_count, [&](const StoredBatch& batch) {
        const ScalarColumn<int64_t> episode_ids(batch.batch(), "episode");
        for (const int64_t row : batch.ListVisibleRows()) {
          if (ids.empty() || ids.back() != episode_ids[row]) ids.push_back(episode_ids[row]);
        }
        return absl::OkStatus();
      }));
  SortAndDeduplicate(ids);
  return ids;
}

absl::StatusOr<std::vector<int64_t>> StoredDataset::ListUpdatedEpisodes(
    int64_t episode_revision) const {
  std::vector<int64_t> ids;
  if (episode_revision >= snapshot_.episode_revision) return ids;
  ABSL_RETURN_IF_ERROR(store_->ScanRecords<store::EpisodeUpdate>(
      keys::MakeEpisodeUpdateKey(run_->id(), episode_revision),
      keys::MakeEpisodeUpdateKey(run_->id(), snapshot_.episode_revision),
      [&](const store::EpisodeUpdate& update) {
        ids.push_back(update.episode());
        return absl::OkStatus();
      }));
  SortAndDeduplicate(ids);
  return ids;
}

absl::StatusOr<RowCount> StoredDataset::CountVisibleRows() const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<StoredEpisode> episodes, ReadEpisodes());
  RowCount count;
  for (const StoredEpisode& episode : episodes) {
    count.steps += episode.totals.step_count();
    count.labels += episode.totals.label_count();
  }
  return count;
}

bool StoredDataset::IsDamaged(int64_t batch_number) const {
  return std::ranges::binary_search(snapshot_.damaged_batches, batch_number);
}

const store::Segment& StoredDataset::FindSegment(int64_t batch_number) const {
  return *std::prev(std::ranges::upper_bound(segments_.segments(), batch_number, {},
                                             &store::Segment::first_batch));
}

int64_t StoredDataset::GetSegmentEnd(int segment_index) const {
  if (segment_index + 1 == segments_.segments_size()) return snapshot_.batch_count;
  return std::min(snapshot_.batch_count, segments_.segments(segment_index + 1).first_batch());
}

absl::Status StoredDataset::LoadSegments() {
  ABSL_RETURN_IF_ERROR(ReadRecord(keys::MakeSegmentListKey(run_->id()), segments_).status());
  if (snapshot_.batch_count == 0 || !segments_.segments().empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CheckRunExists());
  return PrefixError("the run's segment list", MissingRecordError());
}

absl::StatusOr<std::optional<std::string>> StoredDataset::GetValue(const std::string& key) const {
  return transaction_ != nullptr ? transaction_->TryGet(key) : store_->Get(key);
}

absl::StatusOr<bool> StoredDataset::ReadRecord(const std::string& key,
                                               google::protobuf::MessageLite& record) const {
  return ParseRecord(key, GetValue(key), record);
}

absl::Status StoredDataset::CheckRunExists() const {
  ABSL_ASSIGN_OR_RETURN(const auto definition, GetValue(keys::MakeDefinitionKey(run_->id())));
  if (definition) return absl::OkStatus();
  return absl::NotFoundError(absl::StrFormat("run '%s' was deleted", run_->config().name()));
}

absl::StatusOr<StoredBatch> StoredDataset::ParseBatch(
    int64_t number, const absl::StatusOr<std::string_view>& value) const {
  const store::Segment& segment = FindSegment(number);
  StoredBatch batch{.number = number};
  if (IsDamaged(number)) {
    batch.damage = absl::DataLossError("it is quarantined");
    return batch;
  }
  batch.damage = value.status();
  if (value.ok() && (!batch.record.ParseFromString(*value) || batch.batch().rows() < 1)) {
    batch.damage = absl::DataLossError("cannot parse the record");
  }
  if (!batch.damage.ok()) {
    ABSL_RETURN_IF_ERROR(CheckRunExists());
    if (!absl::IsDataLoss(batch.damage)) return batch.damage;
    store_->ReportDamage(keys::MakeBatchRecordKey(segment.id(), number - segment.first_batch()),
                         batch.damage.message());
    batch.record.Clear();
    return batch;
  }

  batch.first_row_id = segment.first_row_id() + batch.record.first_row_id();
  batch.hidden = ComputeRetractedRows(snapshot_.retractions, number, batch.record);
  const std::string& erased = batch.record.erased();
  if (erased.empty() && discarded_episodes_.empty()) return batch;
  const ScalarColumn<int64_t> episode_ids(batch.batch(), "episode");
  for (int64_t row = 0; row < batch.batch().rows(); ++row) {
    if ((row < std::ssize(erased) && erased[row] != 0) || IsDiscarded(episode_ids[row])) {
      batch.hidden[row] = true;
    }
  }
  return batch;
}

absl::Status StoredDataset::ReadFrames(const StoredBatch& batch, int field_index,
                                       std::span<const int64_t> rows, bool decodes_frames,
                                       v1::Column& column) const {
  const v1::Field& field = run_->spaces().observation(field_index);
  column.set_name(GetColumnName(field));
  column.set_dtype(field.dtype());
  *column.mutable_shape() = field.shape();
  const size_t row_size = GetRowSize(field);
  if (decodes_frames) column.mutable_data()->resize(rows.size() * row_size);

  const auto read_frame = [&](const std::string& key, size_t index) -> absl::Status {
    v1::Column::Frame frame;
    ABSL_ASSIGN_OR_RETURN(const bool exists, ReadRecord(key, frame));
    if (!exists) return MissingRecordError();
    if (decodes_frames) {
      return DecodeFrame(field, frame.codec(), frame.data(),
                         std::span(*column.mutable_data()).subspan(index * row_size, row_size));
    }
    *column.add_frames() = std::move(frame);
    return absl::OkStatus();
  };
  const store::Segment& segment = FindSegment(batch.number);
  for (size_t index = 0; index < rows.size(); ++index) {
    const std::string key = keys::MakeFrameKey(segment.id(), batch.number - segment.first_batch(),
                                               field_index, rows[index]);
    const absl::Status status = read_frame(key, index);
    if (status.ok()) continue;
    // The frame is not damaged if a deletion or a purge has removed it since `batch` was read.
    ABSL_RETURN_IF_ERROR(CheckRunExists());
    ABSL_ASSIGN_OR_RETURN(const StoredBatch current, ReadBatch(batch.number));
    if (!current.record.erased().empty() && current.record.erased()[rows[index]] != 0) {
      return absl::AbortedError("rows were purged during this request; try again");
    }
    if (absl::IsDataLoss(status)) store_->ReportDamage(key, status.message());
    return PrefixError(absl::StrFormat("%s of row %d", column.name(), rows[index]), status);
  }
  return absl::OkStatus();
}

absl::Status StoredDataset::AddSpan(const store::Segment& segment, store::Span span,
                                    StoredEpisode& episode) const {
  span.set_first_batch(segment.first_batch() + span.first_batch());
  span.set_last_batch(segment.first_batch() + span.last_batch());
  span.set_first_row_id(segment.first_row_id() + span.first_row_id());
  span.set_last_row_id(segment.first_row_id() + span.last_row_id());
  const Coverage coverage = ComputeSpanCoverage(snapshot_.retractions, span);
  if (coverage == Coverage::kAll) return absl::OkStatus();

  const auto damaged = std::ranges::lower_bound(snapshot_.damaged_batches, span.first_batch());
  if (coverage == Coverage::kUnknown ||
      (damaged != snapshot_.damaged_batches.end() && *damaged <= span.last_batch())) {
    store::Span visible;
    for (const BatchPart& part : ListBatchParts(span)) {
      ABSL_ASSIGN_OR_RETURN(const StoredBatch batch, ReadBatch(part.batch_number));
      const RowSummarizer rows(batch.record);
      const int64_t previous_count = visible.totals().step_count();
      const int64_t end =
          std::min(batch.batch().rows(), span.last_row_id() - batch.first_row_id + 1);
      for (int64_t row = std::max<int64_t>(span.first_row_id() - batch.first_row_id, 0); row < end;
           ++row) {
        if (!batch.hidden[row] && rows.GetEpisode(row) == span.episode()) {
          rows.AddRow(row, batch.first_row_id + row, visible);
        }
      }
      const int64_t row_count = visible.totals().step_count() - previous_count;
      if (row_count > 0) AddBatchPart({part.batch_number, row_count}, visible);
    }
    if (visible.totals().step_count() == 0) return absl::OkStatus();
    if (visible.totals().step_count() != span.totals().step_count()) span = std::move(visible);
  }

  if (episode.spans.empty()) {
    episode.source = span.source();
    episode.token = span.token();
  }
  AddTotals(span.totals(), episode.totals);
  episode.spans.push_back(std::move(span));
  return absl::OkStatus();
}

absl::Status StoredDataset::AddRecord(const store::Segment& segment, store::EpisodeRecord record,
                                      StoredEpisode& episode) const {
  ApplyAttributes(record, episode.attributes);
  episode.attributes.set_episode(episode.id);
  if (!record.has_last_span()) return absl::OkStatus();
  return AddSpan(segment, std::move(*record.mutable_last_span()), episode);
}

}  // namespace daggerfleet
