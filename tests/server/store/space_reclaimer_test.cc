#include <atomic>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/store/store_files.h"

namespace daggerfleet {
namespace {

constexpr int kKeyCount = 40;

// The groups "run/a/" and "run/b/" each have blobs, at even indices, and small values.
class SpaceReclaimerTest : public ::testing::Test {
 protected:
  SpaceReclaimerTest() {
    WriteGroup("run/a/");
    ReopenStore();  // The values of "run/a/" are now in a table, and the others in the log.
    WriteGroup("run/b/");
  }

  static std::string MakeValue(std::string_view group, int index) {
    return MakeRandomBytes(index % 2 == 0 ? 70'000 : 500, (group[4] * kKeyCount) + index);
  }

  void WriteGroup(std::string_view group) {
    Transaction transaction(*store_);
    for (int i = 0; i < kKeyCount; ++i)
      transaction.Put(absl::StrCat(group, i), MakeValue(group, i));
    CHECK_OK(transaction.Commit());
  }

  void ReopenStore() {
    store_.reset();
    store_ = Store::Open(directory_.path()).value();
  }

  void PurgeKeys(const std::string& group, const std::vector<int>& indices) {
    Transaction transaction(*store_);
    for (const int index : indices) transaction.Erase(absl::StrCat(group, index));
    transaction.PurgePrefix(group);
    CHECK_OK(transaction.Commit());
  }

  static bool HasValue(const Store& store, std::string_view group, int index) {
    return store.Get(absl::StrCat(group, index)).value_or(std::nullopt) == MakeValue(group, index);
  }

  bool IsOnDisk(std::string_view group, int index) const {
    return IsInAnyFile(directory_.path(), MakeValue(group, index).substr(100, 32));
  }

  TemporaryDirectory directory_;
  std::unique_ptr<Store> store_ = Store::Open(directory_.path()).value();
};

TEST_F(SpaceReclaimerTest, PurgeRemovesTheErasedValuesFromEveryFile) {
  for (const std::string group : {"run/a/", "run/b/"}) {
    ASSERT_TRUE(IsOnDisk(group, 4) && IsOnDisk(group, 7));
    PurgeKeys(group, {4, 7});
  }
  ASSERT_EQ(GetErrorMessage(store_->WaitForReclamation()), "");
  for (const std::string group : {"run/a/", "run/b/"}) {
    EXPECT_FALSE(IsOnDisk(group, 4) || IsOnDisk(group, 7)) << group;
    for (int i = 0; i < kKeyCount; ++i) EXPECT_EQ(HasValue(*store_, group, i), i != 4 && i != 7);
  }
}

TEST_F(SpaceReclaimerTest, SnapshotDelaysADeletionThatARestartCompletes) {
  std::unique_ptr<const Store> snapshot = store_->CreateSnapshot();
  Transaction transaction(*store_);
  transaction.ErasePrefix("run/a/");
  CHECK_OK(transaction.Commit());
  int poll_count = 0;
  EXPECT_TRUE(absl::IsCancelled(store_->WaitForReclamation([&] { return ++poll_count < 10; })));
  EXPECT_TRUE(HasValue(*snapshot, "run/a/", 0));
  snapshot.reset();

  ReopenStore();
  ASSERT_EQ(GetErrorMessage(store_->WaitForReclamation()), "");
  EXPECT_FALSE(IsOnDisk("run/a/", 0) || IsOnDisk("run/a/", 1));
  EXPECT_EQ(ListStoreFiles(directory_.path(), ".blob").size(), 1);
  EXPECT_TRUE(HasValue(*store_, "run/b/", 0));
}

TEST_F(SpaceReclaimerTest, ReadsAndWritesAreCorrectWhileBlobsMove) {
  std::atomic<int> error_count = 0;
  std::jthread client([&](const std::stop_token& stop) {
    for (int round = 0; !stop.stop_requested(); ++round) {
      const std::string value = MakeValue("run/a/", 2 * round);
      PutAndCommit(*store_, "run/a/0", value);
      const auto accept_value = [](std::string_view /*value*/) { return absl::OkStatus(); };
      if (!store_->Scan("run/a/", "run/b/", accept_value).ok()) ++error_count;
      if (store_->Get("run/a/0").value_or(std::nullopt) != value) ++error_count;
    }
  });
  for (int index = 2; index < 20; index += 2) {
    PurgeKeys("run/a/", {index});
    CHECK_OK(store_->WaitForReclamation());
  }
  client = {};
  EXPECT_EQ(error_count, 0);
  EXPECT_THAT(store_->TakeDamagedKeys(), ::testing::IsEmpty());
}

TEST_F(SpaceReclaimerTest, DamagedBlobDoesNotPreventAPurge) {
  for (const auto& path : ListStoreFiles(directory_.path(), ".blob")) FlipBit(path, 0);
  PurgeKeys("run/a/", {2});
  ASSERT_EQ(GetErrorMessage(store_->WaitForReclamation()), "");
  EXPECT_EQ(store_->Get("run/a/0").status().code(), absl::StatusCode::kDataLoss);
  EXPECT_TRUE(HasValue(*store_, "run/a/", 4));
}

TEST_F(SpaceReclaimerTest, OverwrittenBlobsAreFreedWithoutAPurge) {
  for (int i = 0; i < 8; ++i) PutAndCommit(*store_, "run/c/0", MakeRandomBytes(2'000'000, i));
  const std::string first_bytes = MakeRandomBytes(32, /*seed=*/0);
  const absl::Time deadline = absl::Now() + absl::Seconds(60);
  while (IsInAnyFile(directory_.path(), first_bytes)) {
    ASSERT_LT(absl::Now(), deadline);
    absl::SleepFor(absl::Milliseconds(200));
  }
  EXPECT_TRUE(store_->Get("run/c/0").value() == MakeRandomBytes(2'000'000, 7));
}

}  // namespace
}  // namespace daggerfleet
