#include "daggerfleet/client/cpp/journal.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <utility>
#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/limits.h"
#include "sqlite3.h"

namespace daggerfleet {
namespace {

// Stored as SQLite's user_version.
constexpr int kFormatVersion = 1;
// A new file can be locked briefly by another worker that is checking whether it is orphaned.
constexpr int kCreateLockTimeoutMilliseconds = 10'000;
// VACUUM copies the used pages through memory, so it runs only if there are few of them.
constexpr int64_t kMinReclaimedBytes = 16 * kMiB;
constexpr int64_t kMaxCopiedBytes = 16 * kMiB;
constexpr int64_t kMinReclaimedToCopiedRatio = 8;

// A string_view is bound as a blob.
using SqlParameter = std::variant<int64_t, std::string_view>;

// Executes one statement, and calls `visit_row` for each result row.
// AlreadyExists: another connection has locked the database. DataLoss: any other error.
absl::Status ExecuteSql(
    sqlite3* db, const std::string& sql, std::initializer_list<SqlParameter> parameters = {},
    absl::FunctionRef<void(sqlite3_stmt*)> visit_row = [](sqlite3_stmt*) {}) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(db, sql.c_str(), -1, &statement, nullptr) == SQLITE_OK) {
    for (int index = 1; const SqlParameter& parameter : parameters) {
      if (const auto* integer = std::get_if<int64_t>(&parameter)) {
        sqlite3_bind_int64(statement, index, *integer);
      } else if (const auto* blob = std::get_if<std::string_view>(&parameter)) {
        sqlite3_bind_blob64(statement, index, blob->data(), blob->size(), SQLITE_STATIC);
      }
      ++index;
    }
    while (sqlite3_step(statement) == SQLITE_ROW) visit_row(statement);
    if (sqlite3_finalize(statement) == SQLITE_OK) return absl::OkStatus();
  }
  return {sqlite3_errcode(db) == SQLITE_BUSY ? absl::StatusCode::kAlreadyExists
                                             : absl::StatusCode::kDataLoss,
          absl::StrCat("outbox ", sqlite3_db_filename(db, "main"), ": ", sqlite3_errmsg(db))};
}

std::string_view GetBlob(sqlite3_stmt* row, int column) {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(row, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(row, column))};
}

// `run_id` comes from the network, so it is sanitized to prevent path traversal.
std::string MakeFilenamePrefix(std::string_view run_id) {
  std::string prefix(run_id);
  std::ranges::replace_if(prefix, std::not_fn(absl::ascii_isalnum), '-');
  return prefix + '.';
}

absl::Status ExecuteUpdateTransaction(sqlite3* db, std::span<const OutboxEntry> entries,
                                      int64_t last_acked) {
  ABSL_RETURN_IF_ERROR(ExecuteSql(db, "BEGIN"));
  for (const OutboxEntry& entry : entries) {
    if (entry.message != nullptr) {
      ABSL_RETURN_IF_ERROR(
          ExecuteSql(db, "INSERT OR IGNORE INTO batches VALUES (?, ?, NULL, ?)",
                     {entry.number, entry.step_count, entry.message->SerializeAsString()}));
    }
    if (!entry.refusal.empty()) {
      ABSL_RETURN_IF_ERROR(
          ExecuteSql(db, "UPDATE batches SET refusal = CAST(? AS TEXT) WHERE number = ?",
                     {entry.refusal, entry.number}));
    }
  }
  // Deleting last avoids reusing pages in the transaction that frees them, which would copy their
  // old contents to the rollback journal.
  ABSL_RETURN_IF_ERROR(
      ExecuteSql(db, "DELETE FROM batches WHERE number <= ? AND refusal IS NULL", {last_acked}));
  ABSL_RETURN_IF_ERROR(ExecuteSql(db, "UPDATE stream SET acked = ?", {last_acked}));
  return ExecuteSql(db, "COMMIT");
}

}  // namespace

std::filesystem::path GetDefaultOutboxDirectory() {
  for (const auto& [variable, suffix] : {std::pair("DAGGERFLEET_OUTBOX", ""),
                                         {"XDG_STATE_HOME", "/daggerfleet/outbox"},
                                         {"HOME", "/.local/state/daggerfleet/outbox"}}) {
    const std::string_view base = absl::NullSafeStringView(std::getenv(variable));
    if (!base.empty()) return absl::StrCat(base, suffix);
  }
  return "daggerfleet-outbox";
}

std::vector<std::filesystem::path> FindJournals(const std::filesystem::path& directory,
                                                std::string_view run_id) {
  const std::string prefix = run_id.empty() ? "" : MakeFilenamePrefix(run_id);
  std::vector<std::filesystem::path> files;
  std::error_code ignored_error;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored_error)) {
    const std::string filename = entry.path().filename();
    if (filename.starts_with(prefix) && filename.ends_with(".sqlite")) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

absl::Status Journal::OpenAndLock(bool create) {
  const int flags = SQLITE_OPEN_READWRITE | (create ? SQLITE_OPEN_CREATE : 0);
  if (sqlite3_open_v2(path_.c_str(), &db_, flags, nullptr) != SQLITE_OK) {
    return absl::FailedPreconditionError(
        absl::StrCat("outbox ", path_.string(), ": ", sqlite3_errmsg(db_)));
  }
  sqlite3_busy_timeout(db_, create ? kCreateLockTimeoutMilliseconds : 0);
  // Take the write lock before enabling the exclusive locking mode. In that mode a connection keeps
  // its read lock while it waits for the write lock, so two connections could block each other.
  // Some builds of SQLite enable secure_delete, which writes every deleted page twice more.
  for (const char* sql : {"PRAGMA synchronous = FULL", "PRAGMA secure_delete = OFF",
                          "PRAGMA temp_store = MEMORY", "PRAGMA journal_size_limit = 1048576",
                          "BEGIN EXCLUSIVE", "PRAGMA locking_mode = EXCLUSIVE"}) {
    ABSL_RETURN_IF_ERROR(ExecuteSql(db_, sql));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Journal>> Journal::Create(const std::filesystem::path& directory,
                                                         const v1::Hello& hello) {
  ABSL_RETURN_IF_ERROR(CreatePrivateDirectory(directory));
  std::unique_ptr<Journal> journal(
      new Journal(directory / absl::StrCat(MakeFilenamePrefix(hello.run().id()), hello.stream_id(),
                                           ".sqlite")));
  journal->hello_ = hello;
  const absl::MutexLock lock(journal->mu_);
  ABSL_RETURN_IF_ERROR(journal->OpenAndLock(/*create=*/true));
  sqlite3* const db = journal->db_;
  ABSL_RETURN_IF_ERROR(ExecuteSql(db, absl::StrCat("PRAGMA user_version = ", kFormatVersion)));
  ABSL_RETURN_IF_ERROR(ExecuteSql(db, "CREATE TABLE stream (hello, acked)"));
  ABSL_RETURN_IF_ERROR(ExecuteSql(
      db, "CREATE TABLE batches (number INTEGER PRIMARY KEY, steps, refusal, message NOT NULL)"));
  ABSL_RETURN_IF_ERROR(
      ExecuteSql(db, "INSERT INTO stream VALUES (?, 0)", {hello.SerializeAsString()}));
  ABSL_RETURN_IF_ERROR(ExecuteSql(db, "COMMIT"));
  journal->owns_file_ = true;
  return journal;
}

absl::StatusOr<std::unique_ptr<Journal>> Journal::OpenOrphaned(const std::filesystem::path& file) {
  std::unique_ptr<Journal> journal(new Journal(file));
  const absl::MutexLock lock(journal->mu_);
  const absl::Status open_status = journal->OpenAndLock(/*create=*/false);
  if (std::error_code ignored_error;
      absl::IsAlreadyExists(open_status) || !std::filesystem::exists(file, ignored_error)) {
    return nullptr;
  }
  ABSL_RETURN_IF_ERROR(open_status);
  sqlite3* const db = journal->db_;
  int format_version = 0;
  ABSL_RETURN_IF_ERROR(ExecuteSql(db, "PRAGMA user_version", {}, [&](sqlite3_stmt* row) {
    format_version = sqlite3_column_int(row, 0);
  }));
  // An uninitialized file was just created by a worker that has not locked it yet.
  if (format_version == 0) return nullptr;
  if (format_version != kFormatVersion) {
    return absl::FailedPreconditionError(
        absl::StrFormat("outbox %s has format %d, but this release reads format %d", file.string(),
                        format_version, kFormatVersion));
  }
  bool is_parsed = false;
  ABSL_RETURN_IF_ERROR(
      ExecuteSql(db, "SELECT hello, acked FROM stream", {}, [&](sqlite3_stmt* row) {
        is_parsed = journal->hello_.ParseFromString(GetBlob(row, 0));
        journal->hello_.set_acked(sqlite3_column_int64(row, 1));
      }));
  if (!is_parsed) {
    return absl::DataLossError(
        absl::StrFormat("outbox %s: the stream record is missing or corrupt", file.string()));
  }
  ABSL_RETURN_IF_ERROR(ExecuteSql(db, "COMMIT"));
  journal->owns_file_ = true;
  return journal;
}

Journal::~Journal() {
  bool is_empty = true;
  const auto mark_not_empty = [&](sqlite3_stmt*) { is_empty = false; };
  if (owns_file_ && ExecuteSql(db_, "SELECT 1 FROM batches LIMIT 1", {}, mark_not_empty).ok() &&
      is_empty) {
    std::error_code ignored_error;
    std::filesystem::remove(path_.string() + "-journal", ignored_error);
    std::filesystem::remove(path_, ignored_error);
  }
  sqlite3_close(db_);
}

absl::StatusOr<std::vector<OutboxEntry>> Journal::ListEntries() {
  const absl::MutexLock lock(mu_);
  std::vector<OutboxEntry> entries;
  const auto add_entry = [&](sqlite3_stmt* row) {
    entries.push_back({.number = sqlite3_column_int64(row, 0),
                       .step_count = sqlite3_column_int64(row, 1),
                       .byte_count = sqlite3_column_int64(row, 2),
                       .refusal = std::string(GetBlob(row, 3))});
  };
  ABSL_RETURN_IF_ERROR(
      ExecuteSql(db_, "SELECT number, steps, length(message), refusal FROM batches ORDER BY number",
                 {}, add_entry));
  return entries;
}

absl::StatusOr<std::shared_ptr<const v1::WorkerMessage>> Journal::ReadMessage(int64_t number) {
  const absl::MutexLock lock(mu_);
  auto message = std::make_shared<v1::WorkerMessage>();
  bool is_parsed = false;
  ABSL_RETURN_IF_ERROR(ExecuteSql(
      db_, "SELECT message FROM batches WHERE number = ?", {number},
      [&](sqlite3_stmt* row) { is_parsed = message->ParseFromString(GetBlob(row, 0)); }));
  if (is_parsed && message->delivery().number() == number) return message;
  return absl::DataLossError(
      absl::StrFormat("outbox %s: batch %d is missing or corrupt", path_.string(), number));
}

absl::Status Journal::Update(std::span<const OutboxEntry> entries, int64_t last_acked) {
  const absl::MutexLock lock(mu_);
  const absl::Status status = ExecuteUpdateTransaction(db_, entries, last_acked);
  // The rollback fails harmlessly if SQLite has already rolled back.
  if (!status.ok()) ExecuteSql(db_, "ROLLBACK").IgnoreError();
  return status;
}

absl::Status Journal::ReclaimSpace() {
  const absl::MutexLock lock(mu_);
  int64_t file_bytes = 0;
  int64_t free_bytes = 0;
  ABSL_RETURN_IF_ERROR(ExecuteSql(db_,
                                  "SELECT page_count * page_size, freelist_count * page_size FROM "
                                  "pragma_page_count, pragma_freelist_count, pragma_page_size",
                                  {}, [&](sqlite3_stmt* row) {
                                    file_bytes = sqlite3_column_int64(row, 0);
                                    free_bytes = sqlite3_column_int64(row, 1);
                                  }));
  const int64_t used_bytes = file_bytes - free_bytes;
  if (used_bytes > kMaxCopiedBytes ||
      free_bytes < std::max(kMinReclaimedBytes, kMinReclaimedToCopiedRatio * used_bytes)) {
    return absl::OkStatus();
  }
  return ExecuteSql(db_, "VACUUM");
}

}  // namespace daggerfleet
