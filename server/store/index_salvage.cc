#include "daggerfleet/server/store/index_salvage.h"

#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/store/blob_files.h"
#include "daggerfleet/server/store/index.h"
#include "rocksdb/convenience.h"
#include "rocksdb/table_properties.h"

namespace daggerfleet {
namespace {

namespace fs = std::filesystem;

// It follows every key, including the store's internal ones.
constexpr char kEndKey[] = "\xff\xff";
constexpr size_t kMaxBatchBytes = 4 * kMiB;

// Tables and blob files are never modified in place, so the copy shares them.
void CopyDatabaseFiles(const fs::path& source_directory, const fs::path& target_directory) {
  fs::create_directory(target_directory, source_directory);
  for (const fs::directory_entry& entry : fs::directory_iterator(source_directory)) {
    const fs::path name = entry.path().filename();
    if (name == kMirrorDirectory) {
      CopyDatabaseFiles(entry.path(), target_directory / name);
    } else if (name.extension() == ".sst" || name.extension() == ".blob") {
      fs::create_hard_link(entry.path(), target_directory / name);
    } else if (entry.is_regular_file() && name != "LOCK") {  // Closing LOCK would release it.
      fs::copy_file(entry.path(), target_directory / name);
    }
  }
}

absl::StatusOr<std::unique_ptr<Index>> OpenDamagedIndex(const fs::path& directory,
                                                        FileCorrections& corrections) {
  ABSL_ASSIGN_OR_RETURN(corrections, CorrectFromMirrors(directory, DamagePolicy::kSkip));
  // A manifest that lacks an edit may open, but without some of the tables.
  const bool has_damaged_manifest = std::ranges::any_of(
      corrections.lost, [](const std::string& loss) { return loss.contains("MANIFEST-"); });
  if (!has_damaged_manifest) {
    absl::StatusOr<std::unique_ptr<Index>> index =
        Index::Open(directory, /*env=*/nullptr, DamagePolicy::kSkip);
    if (!absl::IsDataLoss(index.status())) return index;
  }
  corrections.lost.emplace_back("the list of the index's files was rebuilt from the readable ones");
  fs::remove_all(directory / kMirrorDirectory);
  ABSL_RETURN_IF_ERROR(ToAbslStatus("repair", rocksdb::RepairDB(directory, Index::MakeOptions())));
  return Index::Open(directory, /*env=*/nullptr, DamagePolicy::kSkip);
}

// Returns the first key after `last_key` from which `db` is readable, or kEndKey.
std::string FindReadableKey(rocksdb::DB& db, const std::string& last_key) {
  rocksdb::ReadOptions options;
  options.allow_unprepared_value = true;
  const std::unique_ptr<rocksdb::Iterator> iterator(db.NewIterator(options));
  // The keys in a damaged block are unknown, so this seeks to ever more distant successors.
  const std::string base_key = last_key + '\0';
  for (size_t length = base_key.size(); length > 0; --length) {
    std::string target = base_key.substr(0, length);
    while (static_cast<uint8_t>(++target.back()) != 0) {
      iterator->Seek(target);
      if (!iterator->status().ok()) continue;
      // The seek may have passed readable keys.
      std::string key = kEndKey;
      if (!iterator->Valid()) iterator->SeekToLast();
      for (; iterator->Valid() && iterator->key().compare(last_key) > 0; iterator->Prev()) {
        key = iterator->key().ToString();
      }
      // If it has met no damage on the way back, a scan from `key` would not get past it either.
      return iterator->Valid() ? target : key;
    }
  }
  return kEndKey;
}

// Copies the keys of one index to another, and links the blob files that they refer to.
class IndexCopier {
 public:
  IndexCopier(Index& source, const fs::path& source_directory, Index& target,
              const fs::path& target_directory)
      : source_(source),
        target_(target),
        source_blobs_(source, source_directory),
        target_blobs_(target, target_directory) {
    std::vector<rocksdb::LiveFileMetaData> tables;
    source.db().GetLiveFilesMetaData(&tables);
    for (const rocksdb::LiveFileMetaData& table : tables) {
      if (!rocksdb::VerifySstFileChecksum({}, {}, source_directory / table.relative_filename)
               .ok()) {
        damaged_table_numbers_.insert(table.file_number);
      }
    }
  }

  absl::Status CopyReadableKeys(std::vector<std::string>& losses) {
    for (std::string begin; begin != kEndKey;) {
      last_key_ = begin;
      absl::Status status = CopyRange(begin, kEndKey, {});
      if (status.ok()) break;
      if (!absl::IsDataLoss(status)) return status;
      const std::string gap_begin = last_key_;
      begin = FindReadableKey(source_.db(), gap_begin);
      losses.push_back(absl::StrFormat("the index is damaged between the keys '%s' and '%s'",
                                       absl::CHexEscape(gap_begin), absl::CHexEscape(begin)));
      // The other tables may have keys in the gap, or their earlier values.
      rocksdb::ReadOptions options;
      options.table_filter = [&](const rocksdb::TableProperties& table) {
        return !damaged_table_numbers_.contains(table.orig_file_number);
      };
      const absl::Status gap_status = CopyRange(gap_begin + '\0', begin, options);
      if (!absl::IsDataLoss(gap_status)) ABSL_RETURN_IF_ERROR(gap_status);
    }
    return WriteBatch();
  }

 private:
  absl::Status CopyRange(const std::string& begin, const std::string& end,
                         const rocksdb::ReadOptions& options) {
    const auto copy_entry = [&](std::string_view key, const absl::StatusOr<IndexValue>& value) {
      last_key_ = key;
      return CopyEntry(key, value.value_or(IndexValue{.blob = BlobLocation{}}));
    };
    return source_.Scan(begin, end, copy_entry, options);
  }

  absl::Status CopyEntry(std::string_view key, const IndexValue& value) {
    if (batch_.GetDataSize() >= kMaxBatchBytes) ABSL_RETURN_IF_ERROR(WriteBatch());
    if (!value.blob) return ToAbslStatus("write", batch_.Put(key, value.inline_value));
    const BlobFile file{.group = std::string(GetBlobGroup(key)), .id = value.blob->file_id};
    if (linked_file_ids_.insert(file.id).second && fs::exists(source_blobs_.GetPath(file.id))) {
      fs::create_hard_link(source_blobs_.GetPath(file.id), target_blobs_.GetPath(file.id));
      ABSL_RETURN_IF_ERROR(ToAbslStatus("write", batch_.Put(file.MakeIndexKey(), "")));
    }
    return target_.PutBlobLocation(batch_, key, *value.blob);
  }

  absl::Status WriteBatch() {
    return target_.Write([&](rocksdb::WriteBatch& batch) {
      std::swap(batch, batch_);
      return absl::OkStatus();
    });
  }

  Index& source_;
  Index& target_;
  const BlobFiles source_blobs_;
  const BlobFiles target_blobs_;
  std::set<uint64_t> damaged_table_numbers_;
  std::set<uint64_t> linked_file_ids_;
  std::string last_key_;
  rocksdb::WriteBatch batch_;
};

}  // namespace

absl::StatusOr<FileCorrections> SalvageIndex(const fs::path& input_directory,
                                             const fs::path& scratch_directory,
                                             const fs::path& output_directory) {
  return CatchExceptions(
      absl::StatusCode::kUnavailable, "cannot copy the store",
      [&]() -> absl::StatusOr<FileCorrections> {
        CopyDatabaseFiles(input_directory, scratch_directory);
        FileCorrections corrections;
        ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Index> source,
                              OpenDamagedIndex(scratch_directory, corrections));
        ABSL_RETURN_IF_ERROR(CreatePrivateDirectory(output_directory));
        ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Index> target, Index::Open(output_directory));
        ABSL_RETURN_IF_ERROR(IndexCopier(*source, scratch_directory, *target, output_directory)
                                 .CopyReadableKeys(corrections.lost));
        corrections.corrected.append_range(source->GetCorrections().corrected);
        ABSL_RETURN_IF_ERROR(SyncParentDirectory(output_directory / kMirrorDirectory));
        return corrections;
      });
}

}  // namespace daggerfleet
