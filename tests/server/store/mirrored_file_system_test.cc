#include "daggerfleet/server/store/mirrored_file_system.h"

#include "absl/strings/str_cat.h"
#include "daggerfleet/server/store/repair.h"
#include "server/store/store_files.h"

namespace daggerfleet {
namespace {

namespace fs = std::filesystem;

constexpr int kKeyCount = 200;

// A closed store, with half of its keys in a table and the others in the write-ahead log.
class IndexDamageTest : public ::testing::Test {
 protected:
  IndexDamageTest() {
    for (const int first_index : {0, 1}) {
      const std::unique_ptr<Store> store = Store::Open(original_directory_).value();
      for (int begin = first_index; begin < kKeyCount; begin += 10) {
        Transaction transaction(*store);
        for (int i = begin; i < begin + 10; i += 2) transaction.Put(MakeKey(i), MakeValue(i));
        CHECK_OK(transaction.Commit());
      }
    }
  }

  static std::string MakeKey(int index) { return absl::StrCat("key/", 1000 + index); }
  static std::string MakeValue(int index) { return MakeRandomBytes(700, index); }

  // Makes `data_directory_` a new copy of the store, and returns its file that has `name_part`.
  fs::path CopyStore(std::string_view name_part) {
    fs::remove_all(data_directory_);
    fs::copy(original_directory_, data_directory_, fs::copy_options::recursive);
    return ListStoreFiles(data_directory_, name_part).front();
  }

  static int CountMissingKeys(const Store& store) {
    int missing_count = 0;
    for (int i = 0; i < kKeyCount; ++i) {
      if (store.Get(MakeKey(i)).value_or(std::nullopt) != MakeValue(i)) ++missing_count;
    }
    return missing_count;
  }

  void ExpectNoLoss() const {
    const absl::StatusOr<std::unique_ptr<Store>> store = Store::Open(data_directory_);
    ASSERT_EQ(GetErrorMessage(store), "");
    EXPECT_EQ(CountMissingKeys(**store), 0);
    // A purge compacts every table.
    Transaction transaction(**store);
    transaction.PurgePrefix("key/");
    EXPECT_EQ(GetErrorMessage(transaction.Commit()), "");
    EXPECT_EQ(GetErrorMessage((*store)->WaitForReclamation()), "");
    EXPECT_EQ(CountMissingKeys(**store), 0);
  }

  TemporaryDirectory directory_;
  const fs::path original_directory_ = directory_.path() / "original";
  const fs::path data_directory_ = directory_.path() / "data";
};

TEST_F(IndexDamageTest, FlippedBitInAnyFileLosesNothing) {
  for (const std::string_view name_part : {".sst", ".log", "MANIFEST", "CURRENT"}) {
    const uintmax_t size = fs::file_size(CopyStore(name_part));
    // The first 7 bytes of a log are a record's header. A table ends in its index and its footer.
    std::vector<uintmax_t> offsets = {5, size / 2, size - 1};
    if (name_part == ".sst") offsets.append_range(std::vector{size - 45, size - 400, size - 1300});
    for (const uintmax_t offset : offsets) {
      SCOPED_TRACE(absl::StrCat(name_part, " at byte ", offset, " of ", size));
      FlipBit(CopyStore(name_part), offset);
      ExpectNoLoss();
    }
  }
}

TEST_F(IndexDamageTest, TruncatedOrDeletedFileLosesNothing) {
  for (const std::string_view name_part : {".sst", ".log", "MANIFEST", "CURRENT"}) {
    SCOPED_TRACE(name_part);
    const fs::path path = CopyStore(name_part);
    fs::resize_file(path, fs::file_size(path) / 2);
    ExpectNoLoss();
    fs::remove(CopyStore(name_part));
    ExpectNoLoss();
  }
}

TEST_F(IndexDamageTest, TornLastWriteIsRemoved) {
  std::ofstream(CopyStore(".log"), std::ios::app) << MakeRandomBytes(40'000, 0);
  ExpectNoLoss();
}

TEST_F(IndexDamageTest, VerificationReplacesATableWithEitherCopyDamaged) {
  for (const bool is_mirror : {false, true}) {
    const fs::path path = CopyStore(".sst");
    FlipBit(is_mirror ? GetMirrorPath(path) : path, 30'000);
    EXPECT_THAT(Store::Open(data_directory_).value()->VerifyChecksums().value(),
                ::testing::ElementsAre(HasSubstr(path.filename())));
    EXPECT_THAT(Store::Open(data_directory_).value()->VerifyChecksums().value(),
                ::testing::IsEmpty());
  }
}

TEST_F(IndexDamageTest, RepairLosesOnlyWhatIsDamagedInBothCopies) {
  const struct {
    std::string_view name_part;
    std::vector<uintmax_t> offsets;
    int max_missing_count;  // A commit has 5 keys, and a block of a table up to 6.
  } cases[] = {{".log", {10'000}, 5}, {".log", {4, 32'770}, 10},
               {".sst", {30'000}, 7}, {".sst", {20'000, 50'000}, 14},
               {".sst", {100}, 7},    {"MANIFEST", {100}, 0},
               {"CURRENT", {3}, 0}};
  for (const auto& [name_part, offsets, max_missing_count] : cases) {
    SCOPED_TRACE(absl::StrCat(name_part, " at byte ", offsets.front()));
    const fs::path path = CopyStore(name_part);
    for (const uintmax_t offset : offsets) {
      FlipBit(path, offset);
      FlipBit(GetMirrorPath(path), offset);
    }
    const std::string damaged_bytes = ReadFile(path, INT32_MAX).value();
    const absl::StatusOr<RepairReport> report = RepairStore(data_directory_);
    ASSERT_EQ(GetErrorMessage(report), "");
    EXPECT_FALSE(report->lost.empty());
    const fs::path kept_path = report->original_directory / kDatabaseDirectory / path.filename();
    EXPECT_TRUE(ReadFile(kept_path, INT32_MAX).value() == damaged_bytes);
    EXPECT_LE(CountMissingKeys(*Store::Open(data_directory_).value()), max_missing_count);
    EXPECT_EQ(RepairStore(data_directory_).value().original_directory, "");
  }
}

TEST_F(IndexDamageTest, WritesContinueAfterACompactionMeetsDamageInBothCopies) {
  const fs::path path = CopyStore(".sst");
  for (const fs::path& copy : {path, GetMirrorPath(path)}) FlipBit(copy, 30'000);
  const std::unique_ptr<Store> store = Store::Open(data_directory_).value();
  Transaction purge(*store);
  purge.PurgePrefix("key/");
  CHECK_OK(purge.Commit());
  EXPECT_THAT(GetErrorMessage(store->WaitForReclamation()), HasSubstr("`daggerfleet repair`"));
  PutAndCommit(*store, "other", "value");
  EXPECT_LE(CountMissingKeys(*store), 12);
}

TEST_F(IndexDamageTest, OpenRefusesToDropCommitsAfterADamagedRecord) {
  const fs::path path = CopyStore(".log");
  for (const fs::path& copy : {path, GetMirrorPath(path)}) FlipBit(copy, 5);
  EXPECT_THAT(GetErrorMessage(Store::Open(data_directory_)), HasSubstr("`daggerfleet repair`"));
}

}  // namespace
}  // namespace daggerfleet
