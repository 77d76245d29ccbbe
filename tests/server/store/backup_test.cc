#include "daggerfleet/server/store/backup.h"

#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/store/keys.h"
#include "server/store/store_files.h"

namespace daggerfleet {
namespace {

absl::Status AcceptStore(const Store& /*store*/) { return absl::OkStatus(); }

class BackupTest : public ::testing::Test {
 protected:
  // Writes a backup of a store that contains `key`.
  void WriteBackupFile(const std::string& key, const std::string& value) {
    const std::unique_ptr<Store> store = Store::Open(directory_.path() / "source").value();
    Transaction transaction(*store);
    transaction.Put(key, value);
    CHECK_OK(transaction.Commit());
    const auto write = [&](ByteSink sink) { return WriteBackup(*store, sink); };
    CHECK_OK(ReplaceFile(backup_path_, write, FileAccess::kOwnerOnly));
  }

  TemporaryDirectory directory_;
  const std::filesystem::path backup_path_ = directory_.path() / "backup";
  const std::filesystem::path target_directory_ = directory_.path() / "target";
};

TEST_F(BackupTest, RestoresAValueThatSpansSeveralChunks) {
  const std::string value(2 * kChunkBytes + 1, 'x');
  WriteBackupFile("key", value);
  ASSERT_EQ(GetErrorMessage(RestoreBackup(backup_path_, target_directory_, AcceptStore)), "");
  EXPECT_TRUE(Store::Open(target_directory_).value()->Get("key").value() == value);
  EXPECT_EQ(RestoreBackup(backup_path_, target_directory_, AcceptStore).code(),
            absl::StatusCode::kAlreadyExists);
}

TEST_F(BackupTest, KeepsADamagedValueDamagedAndTheOthersWhole) {
  const std::unique_ptr<Store> source = Store::Open(directory_.path() / "source").value();
  const std::string value = MakeRandomBytes(100'000, 0);
  for (const char* key : {"a/b/0", "a/b/1"}) PutAndCommit(*source, key, value);
  FlipBit(ListStoreFiles(source->directory(), ".blob").front(), 0);
  const auto write = [&](ByteSink sink) { return WriteBackup(*source, sink); };
  ASSERT_EQ(GetErrorMessage(ReplaceFile(backup_path_, write, FileAccess::kOwnerOnly)), "");
  ASSERT_EQ(GetErrorMessage(RestoreBackup(backup_path_, target_directory_, AcceptStore)), "");
  const std::unique_ptr<Store> target = Store::Open(target_directory_).value();
  EXPECT_TRUE(IsKnownDamage(target->Get("a/b/0").status()));
  EXPECT_TRUE(target->Get("a/b/1").value() == value);
}

TEST_F(BackupTest, RejectsANewerFormat) {
  WriteBackupFile(keys::kFormat, "99");
  EXPECT_THAT(GetErrorMessage(RestoreBackup(backup_path_, target_directory_, AcceptStore)),
              HasSubstr("has format 99"));
}

TEST_F(BackupTest, TruncatedFileLeavesNoStore) {
  WriteBackupFile("key", "value");
  std::filesystem::resize_file(backup_path_, std::filesystem::file_size(backup_path_) - 1);
  EXPECT_EQ(RestoreBackup(backup_path_, target_directory_, AcceptStore).code(),
            absl::StatusCode::kDataLoss);
  EXPECT_TRUE(std::filesystem::is_empty(target_directory_));
}

}  // namespace
}  // namespace daggerfleet
