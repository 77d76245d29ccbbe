// Converts a CSV file or a driving log to batches. docs/data.md describes both formats.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_IMPORT_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_IMPORT_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/client/cpp/csv/header.h"
#include "daggerfleet/client/cpp/csv/infer_spaces.h"
#include "daggerfleet/client/cpp/csv/mapped_file.h"
#include "daggerfleet/client/cpp/csv/table.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet::csv {

struct ImportOptions {
  ColumnSelection columns;
  // The spaces of the destination run, or null to infer them from the data. Not owned.
  const v1::Spaces* spaces = nullptr;
  LabelType label_type = LabelType::kInferred;
};

struct ImportCounts {
  int64_t step_count = 0;
  int64_t label_count = 0;
  int64_t episode_count = 0;
};

// Reads a file of any size in bounded memory. Thread-compatible.
class Importer {
 public:
  // Receives the fraction of the file that has been read.
  using ProgressCallback = absl::FunctionRef<void(double)>;

  // Reads the file once, to detect its format and the spaces.
  // InvalidArgument: the file is malformed, or its columns do not match `options.spaces`.
  static absl::StatusOr<Importer> Open(const std::filesystem::path& path,
                                       const ImportOptions& options, ProgressCallback on_progress);

  // Reads the file again, and passes each batch to `sink` until that returns an error. Every call
  // produces the same batches.
  // InvalidArgument: a value does not match the spaces. The message names its row and column.
  absl::StatusOr<ImportCounts> ReadBatches(absl::FunctionRef<absl::Status(v1::Batch)> sink,
                                           ProgressCallback on_progress) const;

  // The given or the inferred spaces. A field without element names has those of the file.
  const v1::Spaces& spaces() const { return spaces_; }
  const TableSummary& summary() const { return summary_; }

 private:
  Importer(std::unique_ptr<MappedFile> file, TableSummary summary, std::filesystem::path directory);

  bool IsCameraColumn(std::string_view name) const;
  absl::StatusOr<v1::Spaces> InferFileSpaces(LabelType label_type) const;
  // Checks that each column of the file is in the schema with the same width, and that the file has
  // every observation column.
  absl::Status ValidateColumns() const;
  absl::StatusOr<v1::Batch> BuildBatch(std::span<const ColumnSpec> schema,
                                       const Table& table) const;

  std::unique_ptr<MappedFile> file_;
  TableSummary summary_;             // Has views into `file_`.
  std::filesystem::path directory_;  // Where a driving log's images are looked up.
  v1::Spaces spaces_;
};

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_IMPORT_H_
