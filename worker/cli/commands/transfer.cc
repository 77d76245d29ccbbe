// daggerfleet data import and export

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <stop_token>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/client/cpp/csv/export.h"
#include "daggerfleet/client/cpp/csv/import.h"
#include "daggerfleet/client/cpp/csv/import_report.h"
#include "daggerfleet/client/cpp/csv/text.h"
#include "daggerfleet/client/cpp/upload.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/interrupt.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"

namespace daggerfleet::cli {
namespace {

struct TransferTarget {
  std::string run_name;
  std::filesystem::path path;
};

// Takes whichever of the run and the file has no flag from the positional arguments.
absl::StatusOr<TransferTarget> GetTransferTarget(const Flags& flags) {
  const std::vector<std::string>& positionals = flags.transfer.positionals;
  const size_t expected_count =
      (flags.run_name.empty() ? 1 : 0) + (flags.output_path.empty() ? 1 : 0);
  if (positionals.size() != expected_count) {
    return InvalidArgument("RUN FILE: expected %d positional arguments, got %d", expected_count,
                           positionals.size());
  }
  return TransferTarget{flags.run_name.empty() ? positionals.front() : flags.run_name,
                        flags.output_path.empty() ? positionals.back() : flags.output_path};
}

bool HasBinaryExtension(const std::filesystem::path& path) {
  return path.extension() == ".npz" || path.extension() == ".hdf5" || path.extension() == ".h5";
}

// On a terminal, redraws a percentage on stderr, and erases it on destruction.
class TransferProgress {
 public:
  explicit TransferProgress(std::string_view activity) : activity_(activity) {}
  TransferProgress(const TransferProgress&) = delete;
  TransferProgress& operator=(const TransferProgress&) = delete;
  ~TransferProgress() {
    if (percent_ >= 0) std::cerr << "\r\033[K";
  }

  void operator()(double fraction) {
    const auto percent = static_cast<int>(100 * std::min(fraction, 1.0));
    if (!is_terminal_ || std::exchange(percent_, percent) == percent) return;
    std::cerr << absl::StrFormat("\r%s %d%%\033[K", activity_, percent);
  }

 private:
  const std::string_view activity_;
  const bool is_terminal_ = isatty(STDERR_FILENO) == 1;
  int percent_ = -1;
};

absl::StatusOr<csv::Importer> OpenImporter(const Flags& flags, const std::filesystem::path& path,
                                           const v1::Spaces* run_spaces) {
  const Flags::Transfer& transfer = flags.transfer;
  csv::ImportOptions options{.columns = {transfer.observation_columns, transfer.label_columns,
                                         transfer.intervention_column},
                             .spaces = run_spaces};
  if (transfer.label_type == "classes") options.label_type = csv::LabelType::kClasses;
  if (transfer.label_type == "numbers") options.label_type = csv::LabelType::kNumbers;
  TransferProgress progress("Checking");
  absl::StatusOr<csv::Importer> importer = csv::Importer::Open(path, options, progress);
  ABSL_RETURN_IF_ERROR(PrefixError(path.string(), importer.status()));
  return importer;
}

absl::StatusOr<csv::ImportReport> UploadFile(const Client& client, const v1::Run& run,
                                             const csv::Importer& importer,
                                             const std::filesystem::path& path) {
  v1::Hello hello = MakeHello(run, importer.spaces());
  hello.set_source(csv::MakeValidUtf8("import:" + path.filename().string(), kMaxNameBytes));
  TransferProgress progress("Importing");
  csv::ImportCounts counts;
  const auto read_batches = [&](BatchSink sink) {
    const absl::StatusOr<csv::ImportCounts> result = importer.ReadBatches(sink, progress);
    counts = result.value_or(counts);
    return PrefixError(path.string(), result.status());
  };
  // The steps identify an import, whether or not their timestamps were read.
  const UploadOptions options{.deduplicate_by_content = true,
                              .unhashed_column = importer.summary().has_timestamp ? "time" : ""};
  ABSL_ASSIGN_OR_RETURN(const bool was_added,
                        UploadBatches(*client.channel(), run, hello, read_batches, options));
  csv::ImportReport report = csv::MakeImportReport(importer, counts);
  report.run = run.config().name();
  report.source = hello.source();
  report.repeated = !was_added;
  return report;
}

// Another client may have added data to the run since this one created it.
void DeleteRunIfEmpty(const Client& client, const v1::Run& run) {
  const absl::StatusOr<v1::Run> current = client.GetRun(run.config().name());
  if (current.ok() && current->status().steps() == 0) client.Delete(run).IgnoreError();
}

// Imports `path` into the run `config.name()`, which is created if it does not exist.
absl::Status ImportIntoRun(const Flags& flags, const Client& client, const v1::Config& config,
                           const std::filesystem::path& path) {
  absl::StatusOr<v1::Run> run = client.GetRun(config.name());
  const bool is_new_run = absl::IsNotFound(run.status());
  if (!run.ok() && !is_new_run) return run.status();
  ABSL_ASSIGN_OR_RETURN(const csv::Importer importer,
                        OpenImporter(flags, path, is_new_run ? nullptr : &run->spaces()));
  // For an existing run, this only verifies that --set matches its config.
  if (is_new_run || !flags.settings.empty()) {
    run = client.CreateRun(config, importer.spaces(), /*exist_ok=*/!is_new_run);
  }
  ABSL_RETURN_IF_ERROR(run.status());
  absl::StatusOr<csv::ImportReport> report = UploadFile(client, *run, importer, path);
  if (is_new_run && !report.ok()) DeleteRunIfEmpty(client, *run);
  ABSL_RETURN_IF_ERROR(report.status());
  if (is_new_run && flags.transfer.label_type.empty() && report->label_type == "numbers" &&
      csv::CouldLabelsBeClasses(importer.summary())) {
    report->warnings.emplace_back(
        "The labels are integers with a decimal mark, and were taken as numbers. If they are "
        "classes, import them into a new run with --label-type classes.");
  }
  for (const std::string& warning : report->warnings) {
    if (!flags.json) std::cerr << "Warning: " << warning << '\n';
  }
  TextTable lines;
  for (std::string& line : csv::FormatReport(*report)) lines.push_back({std::move(line)});
  return PrintResult(flags, csv::ConvertReportToJson(*report), lines);
}

// Returns the CSV file that `path` names.
absl::StatusOr<std::filesystem::path> FindImportedFile(std::filesystem::path path) {
  std::error_code ignored;
  const bool is_directory = std::filesystem::is_directory(path, ignored);
  if (is_directory && std::filesystem::exists(path / "driving_log.csv", ignored)) {
    return path / "driving_log.csv";
  }
  if (!is_directory && !HasBinaryExtension(path)) return path;
  return InvalidArgument(
      "%s: this command reads CSV, or a directory with driving_log.csv; for other formats, use "
      "client.import_data() in Python",
      path.string());
}

// Returns the number of steps. If it fails or is interrupted, `path` is unchanged.
absl::StatusOr<int64_t> WriteCsvFile(const Client& client, const v1::Run& run,
                                     const std::filesystem::path& path) {
  std::stop_source stop;
  const std::stop_callback stop_on_interrupt(StopOnInterrupt(), [&] { stop.request_stop(); });
  TransferProgress progress("Exporting");
  int64_t step_count = 0;
  const auto write_csv = [&](ByteSink sink) {
    absl::Status write_status = sink(csv::FormatHeader(run.spaces()));
    const auto write_batch = [&](const v1::Batch& batch) {
      step_count += batch.rows();
      progress(static_cast<double>(step_count) /
               static_cast<double>(std::max<int64_t>(run.status().steps(), 1)));
      if (write_status.ok()) write_status = sink(csv::FormatRows(run.spaces(), batch));
      if (!write_status.ok()) stop.request_stop();
    };
    const absl::Status read_status = client.ReadData(run, write_batch, stop.get_token());
    return write_status.ok() ? read_status : write_status;
  };
  ABSL_RETURN_IF_ERROR(ReplaceFile(path, write_csv, FileAccess::kDefault));
  return step_count;
}

}  // namespace

absl::Status ImportData(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(TransferTarget target, GetTransferTarget(flags));
  v1::Config config;
  for (const std::string& setting : flags.settings) {
    ABSL_RETURN_IF_ERROR(PrefixError("--set", MergeSetting(setting, config)));
  }
  config.set_name(target.run_name);
  ABSL_ASSIGN_OR_RETURN(target.path, FindImportedFile(target.path));
  return RunWithClient(
      flags,
      [&](const Client& client) { return ImportIntoRun(flags, client, config, target.path); },
      StoreMode::kCreateIfMissing);
}

absl::Status ExportData(const Flags& flags) {
  ABSL_ASSIGN_OR_RETURN(const TransferTarget target, GetTransferTarget(flags));
  if (HasBinaryExtension(target.path)) {
    return InvalidArgument(
        "this command writes CSV, not %s; for other formats, use run.export_data() in Python",
        target.path.extension().string());
  }
  return RunWithClient(flags, [&](const Client& client) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::Run run, client.GetRun(target.run_name));
    ABSL_ASSIGN_OR_RETURN(const int64_t step_count, WriteCsvFile(client, run, target.path));
    return PrintResult(
        flags, {{"run", target.run_name}, {"steps", step_count}, {"file", target.path.string()}},
        {{absl::StrFormat("Saved %d steps as %s.", step_count, target.path.string())}});
  });
}

}  // namespace daggerfleet::cli
