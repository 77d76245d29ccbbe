#include "daggerfleet/server/store/store.h"

#include "daggerfleet/server/store/keys.h"
#include "server/store/store_files.h"

namespace daggerfleet {
namespace {

TEST(StoreTest, RejectsANewerFormat) {
  const TemporaryDirectory directory;
  PutAndCommit(*Store::Open(directory.path()).value(), keys::kFormat, "99");
  EXPECT_THAT(GetErrorMessage(Store::Open(directory.path())), HasSubstr("has format 99"));
}

TEST(StoreTest, RejectsASecondOpenUntilTheFirstIsClosed) {
  const TemporaryDirectory directory;
  std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  const absl::Status status = Store::Open(directory.path()).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kFailedPrecondition);
  EXPECT_THAT(status.message(), HasSubstr("another server is using"));
  store.reset();
  EXPECT_EQ(GetErrorMessage(Store::Open(directory.path())), "");
}

TEST(StoreTest, DoesNotReportOtherIoErrorsAsASecondServer) {
  // This path also appears in RocksDB's error message.
  const TemporaryDirectory directory;
  const std::filesystem::path data_directory = directory.path() / "LOCK";
  CHECK_OK(Store::Open(data_directory).status());
  const std::filesystem::path current_path = data_directory / kDatabaseDirectory / "CURRENT";
  std::filesystem::remove(current_path);
  std::filesystem::create_directory(current_path);
  EXPECT_THAT(GetErrorMessage(Store::Open(data_directory)), HasSubstr("cannot open its store"));
}

TEST(StoreTest, SnapshotDoesNotSeeLaterCommits) {
  const TemporaryDirectory directory;
  const std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  PutAndCommit(*store, "key", "old");
  const std::unique_ptr<const Store> snapshot = store->CreateSnapshot();
  PutAndCommit(*store, "key", "new");
  EXPECT_EQ(snapshot->Get("key").value(), "old");
  EXPECT_EQ(store->Get("key").value(), "new");
}

TEST(TransactionTest, ChangesAreVisibleOnlyToItselfUntilCommitted) {
  const TemporaryDirectory directory;
  const std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  Transaction transaction(*store);
  transaction.Put("key", "value");
  EXPECT_EQ(transaction.Get("key"), "value");
  EXPECT_EQ(store->Get("key").value(), std::nullopt);
  ASSERT_EQ(GetErrorMessage(transaction.Commit()), "");
  EXPECT_EQ(store->Get("key").value(), "value");
}

TEST(TransactionTest, DiscardedPartIsNotCommitted) {
  const TemporaryDirectory directory;
  const std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  PutAndCommit(*store, "a/b/kept", "old");
  Transaction transaction(*store);
  transaction.Put("first", "1");
  transaction.ErasePrefix("a/b/");
  CHECK_OK(transaction.EndPart());
  transaction.Put("second", "2");
  transaction.DiscardPart(0);
  CHECK_OK(transaction.Commit());
  EXPECT_EQ(store->Get("first").value(), std::nullopt);
  EXPECT_EQ(store->Get("a/b/kept").value(), "old");
  EXPECT_EQ(store->Get("second").value(), "2");
}

TEST(BlobTest, ValuesOfEverySizeAndKindSurviveAReopen) {
  const TemporaryDirectory directory;
  const std::vector<std::string> keys = {"a/b/empty", "a/b/random", "a/b/zeros", "a/c/large",
                                         "key"};
  const std::vector<std::string> values = {"", MakeRandomBytes(7, 1), std::string(100'000, '\0'),
                                           MakeRandomBytes(9'000'001, 2),
                                           MakeRandomBytes(100'000, 3)};
  std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  BulkWriter writer(*store);
  for (size_t i = 0; i < keys.size(); ++i) CHECK_OK(writer.PutBlob(keys[i], values[i]));
  CHECK_OK(writer.Flush());
  store.reset();
  store = Store::Open(directory.path()).value();
  const auto results = store->MultiGet(keys);
  for (size_t i = 0; i < keys.size(); ++i) EXPECT_TRUE(results[i].value() == values[i]) << keys[i];
  const auto files = ListStoreFiles(directory.path(), ".blob");
  ASSERT_EQ(files.size(), 2);
  EXPECT_EQ(std::filesystem::file_size(files[0]), 9'000'001);
  EXPECT_LT(std::filesystem::file_size(files[1]), 1000);
}

TEST(BlobTest, StagedBlobGetsItsKeyAtTheCommit) {
  const TemporaryDirectory directory;
  const std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  Transaction transaction(*store);
  transaction.PutStagedBlob("a/b/key", store->StageBlob("a/b/", "value").value());
  EXPECT_EQ(transaction.Get("a/b/key"), "value");
  EXPECT_EQ(store->Get("a/b/key").value(), std::nullopt);
  CHECK_OK(transaction.Commit());
  EXPECT_EQ(store->Get("a/b/key").value(), "value");
}

TEST(BlobTest, ScanReportsADamagedValueOnceAndContinues) {
  const TemporaryDirectory directory;
  const std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  for (const char* key : {"a/b/0", "a/b/1", "a/b/2"}) {
    PutAndCommit(*store, key, MakeRandomBytes(100'000, 0));
  }
  FlipBit(ListStoreFiles(directory.path(), ".blob").front(), 150'000);
  std::vector<absl::StatusCode> codes;
  CHECK_OK(store->ScanEntries("a/", "b/", [&](const Store::Entry& entry) {
    codes.push_back(entry.value.status().code());
    return absl::OkStatus();
  }));
  using enum absl::StatusCode;
  EXPECT_THAT(codes, ::testing::ElementsAre(kOk, kDataLoss, kOk));
  EXPECT_THAT(store->TakeDamagedKeys(), ::testing::ElementsAre("a/b/1"));

  Transaction transaction(*store);
  EXPECT_EQ(transaction.TryGet("a/b/1").status().code(), kDataLoss);
  EXPECT_THAT(store->TakeDamagedKeys(), ::testing::IsEmpty());
  transaction.Put("a/b/1", "new");
  EXPECT_EQ(GetErrorMessage(transaction.Commit()), "");
}

TEST(BlobTest, TruncatedOrDeletedFileDamagesOnlyItsOwnValues) {
  const TemporaryDirectory directory;
  const std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  for (const char* key : {"a/b/0", "a/b/1", "a/c/0"}) {
    PutAndCommit(*store, key, MakeRandomBytes(100'000, 0));
  }
  const std::filesystem::path path = ListStoreFiles(directory.path(), ".blob").front();
  std::filesystem::resize_file(path, 150'000);
  EXPECT_EQ(GetErrorMessage(store->Get("a/b/0")), "");
  EXPECT_EQ(store->Get("a/b/1").status().code(), absl::StatusCode::kDataLoss);
  std::filesystem::remove(path);
  EXPECT_EQ(store->Get("a/b/0").status().code(), absl::StatusCode::kDataLoss);
  EXPECT_EQ(GetErrorMessage(store->Get("a/c/0")), "");

  const std::string value = MakeRandomBytes(100'000, 1);
  PutAndCommit(*store, "a/b/2", value);
  EXPECT_TRUE(store->Get("a/b/2").value() == value);
}

// Existing stores depend on these exact strings.
TEST(KeysTest, MatchTheStoredFormat) {
  EXPECT_EQ(keys::MakeDefinitionKey("id"), "run/id");
  EXPECT_EQ(keys::MakeStateKey("id"), "data/id/state");
  EXPECT_EQ(keys::MakeCheckpointKey("id"), "data/id/checkpoint");
  EXPECT_EQ(keys::MakeStreamKey("id", "s"), "data/id/stream/s");
  EXPECT_EQ(keys::MakeDiscardKey("id", 0), "data/id/discard/0000000000000000");
  EXPECT_EQ(keys::MakeVersionKey("id", 1), "data/id/version/0000000000000001");
  EXPECT_EQ(keys::MakePolicyKey("id", 1), "data/id/policy/0000000000000001");
}

}  // namespace
}  // namespace daggerfleet
