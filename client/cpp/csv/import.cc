#include "daggerfleet/client/cpp/csv/import.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "daggerfleet/client/cpp/csv/derived_columns.h"
#include "daggerfleet/client/cpp/csv/element_order.h"
#include "daggerfleet/client/cpp/csv/frame.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet::csv {
namespace {

// Returns the inclusive range of the values that can be imported as `dtype`.
std::pair<double, double> GetImportableRange(std::string_view dtype) {
  return VisitDtype(dtype, []<typename T>(T) {
    if constexpr (std::is_same_v<T, _Float16>) {
      return std::pair(-65504.0, 65504.0);
    } else {
      // Cells are parsed as doubles, which represent integers exactly only up to 2^53.
      const double limit = std::is_integral_v<T> ? 0x1p53 : kMaxMagnitude;
      return std::pair(std::max<double>(std::numeric_limits<T>::lowest(), -limit),
                       std::min(static_cast<double>(std::numeric_limits<T>::max()), limit));
    }
  });
}

// Validates the rows of one column, and returns their bytes in the field's dtype.
absl::StatusOr<std::string> EncodeValues(const ColumnSpec& spec, const Table& table) {
  const v1::Field& field = spec.field;
  const TableColumn& column = table.columns.at(spec.name);
  const int64_t width = GetElementCount(field);
  const auto [dtype_min, dtype_max] = GetImportableRange(field.dtype());
  const bool is_floating = IsFloating(field.dtype());
  const bool is_discrete = field.kind() != v1::Field::BOX;
  for (int64_t i = 0; i < std::ssize(column.values); ++i) {
    const double min = is_discrete ? GetLowerBound(field, i % width) : dtype_min;
    const double max = is_discrete ? GetUpperBound(field, i % width) : dtype_max;
    const double value = column.values[i];
    if (value >= min && value <= max && (is_floating || value == std::round(value))) continue;
    return InvalidArgument("row %d, column '%s': expected %s%s", table.row_numbers[i / width],
                           column.csv_names[i % width], is_floating ? "a number" : "an integer",
                           std::isnan(value)
                               ? ", got an empty cell"
                               : absl::StrFormat(" from %g to %g, got %g", min, max, value));
  }
  return std::string(MakeValue(field, column.values).bytes());
}

absl::Status AnnotateFrameError(const Table& table, size_t row, const absl::Status& status) {
  return PrefixError(absl::StrFormat("row %d, column 'center'", table.row_numbers[row]), status);
}

absl::StatusOr<std::string> ReadFrames(const v1::Field& field, const Table& table,
                                       const std::filesystem::path& directory) {
  std::string bytes;
  for (size_t row = 0; row < table.frame_files.size(); ++row) {
    const absl::StatusOr<Frame> frame = ReadFrame(directory, table.frame_files[row]);
    if (!frame.ok()) return AnnotateFrameError(table, row, frame.status());
    if (!std::ranges::equal(frame->shape, field.shape()) || field.dtype() != "uint8") {
      return AnnotateFrameError(
          table, row,
          InvalidArgument("expected %s with shape %s, got a uint8 image with shape %s",
                          field.dtype(), FormatShape(field.shape()), FormatShape(frame->shape)));
    }
    bytes += frame->rgb;
  }
  return bytes;
}

// Returns the shape of a driving log's first image.
absl::StatusOr<std::vector<int64_t>> ReadFrameShape(const TableSummary& summary,
                                                    const std::filesystem::path& directory) {
  Table first_row;
  ReadTable(summary, 1, [&](Table& table) {
    first_row = std::move(table);
    return absl::CancelledError();
  }).IgnoreError();
  const absl::StatusOr<Frame> frame = ReadFrame(directory, first_row.frame_files.at(0));
  if (!frame.ok()) return AnnotateFrameError(first_row, 0, frame.status());
  return frame->shape;
}

// Called after each chunk, which keeps the resident part of the file small.
void FinishChunk(const MappedFile& file, size_t remaining_bytes,
                 Importer::ProgressCallback on_progress) {
  file.ReleasePages();
  on_progress(1 - static_cast<double>(remaining_bytes) / static_cast<double>(file.text().size()));
}

}  // namespace

Importer::Importer(std::unique_ptr<MappedFile> file, TableSummary summary,
                   std::filesystem::path directory)
    : file_(std::move(file)), summary_(std::move(summary)), directory_(std::move(directory)) {}

absl::StatusOr<Importer> Importer::Open(const std::filesystem::path& path,
                                        const ImportOptions& options,
                                        ProgressCallback on_progress) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<MappedFile> file, MappedFile::Open(path));
  const auto finish_chunk = [&](size_t remaining_bytes) {
    FinishChunk(*file, remaining_bytes, on_progress);
  };
  ABSL_ASSIGN_OR_RETURN(TableSummary summary,
                        ScanTable(file->text(), options.columns, finish_chunk));
  Importer importer(std::move(file), std::move(summary), path.parent_path());
  if (options.spaces != nullptr) {
    importer.spaces_ = *options.spaces;
  } else {
    ABSL_ASSIGN_OR_RETURN(importer.spaces_, importer.InferFileSpaces(options.label_type));
  }
  ABSL_RETURN_IF_ERROR(ValidateSpaces(importer.spaces_));
  ABSL_RETURN_IF_ERROR(importer.ValidateColumns());
  ABSL_RETURN_IF_ERROR(MatchElementNames(importer.summary_.header, importer.spaces_));
  return importer;
}

absl::StatusOr<ImportCounts> Importer::ReadBatches(absl::FunctionRef<absl::Status(v1::Batch)> sink,
                                                   ProgressCallback on_progress) const {
  const std::vector<ColumnSpec> schema = MakeSchema(spaces_);
  int64_t row_bytes = 0;
  // The server recognizes a repeated import by a hash that depends on the batch boundaries, so they
  // do not change with the columns that were added after the first release.
  for (const ColumnSpec& spec : schema) {
    if (spec.name != "control_mode") row_bytes += GetRowSize(spec.field);
  }
  const int64_t rows_per_batch = std::max<int64_t>(kChunkBytes / row_bytes, 1);
  ColumnDeriver deriver(spaces_.action(), summary_.header.labels_only_interventions);
  ImportCounts counts;
  const auto convert_chunk = [&](Table& table) -> absl::Status {
    deriver.AddColumns(table);
    ABSL_ASSIGN_OR_RETURN(v1::Batch batch, BuildBatch(schema, table));
    ABSL_RETURN_IF_ERROR(deriver.AddEpisodeAttributes(table, batch));
    counts.step_count += batch.rows();
    counts.label_count += CountLabels(batch);
    FinishChunk(*file_, table.remaining_bytes, on_progress);
    return sink(std::move(batch));
  };
  ABSL_RETURN_IF_ERROR(ReadTable(summary_, rows_per_batch, convert_chunk));
  counts.episode_count = deriver.episode_count();
  return counts;
}

bool Importer::IsCameraColumn(std::string_view name) const {
  return summary_.header.is_driving_log && name == "observation";
}

absl::StatusOr<v1::Spaces> Importer::InferFileSpaces(LabelType label_type) const {
  if (!summary_.header.is_driving_log) return InferSpaces(summary_, label_type);
  ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> shape, ReadFrameShape(summary_, directory_));
  return InferDrivingLogSpaces(summary_, shape);
}

absl::Status Importer::ValidateColumns() const {
  const Header& header = summary_.header;
  const std::vector<ColumnSpec> schema = MakeSchema(spaces_);
  for (const auto& [name, mapping] : header.columns) {
    if (IsEpisodeAttribute(name)) continue;
    const auto spec = std::ranges::find(schema, name, &ColumnSpec::name);
    if (spec == schema.end() || IsCameraColumn(name)) {
      return InvalidArgument("column '%s': the run has no numeric column named %s",
                             header.names[mapping.cell_indices[0]], name);
    }
    const v1::Field& field = spec->field;
    if (GetElementCount(field) != std::ssize(mapping.cell_indices)) {
      return InvalidArgument("%s: expected %d columns to match the run's spaces, got %d", name,
                             GetElementCount(field), mapping.cell_indices.size());
    }
    if (mapping.shape.size() > 1 && field.shape_size() > 1 &&
        !std::ranges::equal(mapping.shape, field.shape())) {
      return InvalidArgument("%s: expected the run's shape %s, got %s", name,
                             FormatShape(field.shape()), FormatShape(mapping.shape));
    }
  }
  for (const auto& [name, field] : schema) {
    if (IsObservationColumn(name) && !header.columns.contains(name) && !IsCameraColumn(name)) {
      return InvalidArgument("%s: expected %d columns to match the run's spaces, got none", name,
                             GetElementCount(field));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Batch> Importer::BuildBatch(std::span<const ColumnSpec> schema,
                                               const Table& table) const {
  v1::Batch batch;
  batch.set_rows(std::ssize(table.row_numbers));
  for (const ColumnSpec& spec : schema) {
    const bool is_camera = IsCameraColumn(spec.name);
    if (!is_camera && !table.columns.contains(spec.name)) continue;
    v1::Column& column = *batch.add_columns();
    column.set_name(spec.name);
    column.set_dtype(spec.field.dtype());
    *column.mutable_shape() = spec.field.shape();
    ABSL_ASSIGN_OR_RETURN(*column.mutable_data(), is_camera
                                                      ? ReadFrames(spec.field, table, directory_)
                                                      : EncodeValues(spec, table));
  }
  return batch;
}

}  // namespace daggerfleet::csv
