// tests/stores has the stores that earlier releases wrote. These tests add faults.

#include "daggerfleet/server/store/migration.h"

#include <sys/resource.h>

#include <csignal>

#include "daggerfleet/server/store/record_reading.h"
#include "server/store/test_dataset.h"

namespace daggerfleet {
namespace {

using ::testing::ElementsAre;

class MigrationTest : public DatasetTest {
 protected:
  static std::string MakeOldBatchKey(int64_t number) {
    return keys::MakeNumberedKey("run", "batch/", number);
  }

  // Batch `n` has one label, of the episode `n / 2` at the time `n + 1`.
  void WriteOldBatches(int64_t batch_count) {
    run_.state.set_batch_count(batch_count);
    run_.state.mutable_status()->set_steps(batch_count);
    run_.state.mutable_status()->set_labels(batch_count);
    for (int64_t number = 0; number < batch_count; ++number) {
      const CameraRow row{.episode = number / 2, .time = static_cast<double>(number + 1)};
      CommitChange(run_, [&](DatasetWriter&, Transaction& transaction) {
        transaction.PutRecord(MakeOldBatchKey(number), MakeCameraBatch(run_, {row}));
      });
    }
  }

  void ExpectMigratedRun() {
    CHECK_OK(ReadRecord(*store_, keys::MakeStateKey("run"), run_.state));
    EXPECT_EQ(GetErrorMessage(CheckRun(run_)), "");
    EXPECT_EQ(CountKeys(keys::MakeDataPrefix("run") + "batch/"), 0);
  }

  TestRun run_ = MakeCameraRun("run");
};

TEST_F(MigrationTest, QuarantinesUnreadableBatchesAndKeepsTheRest) {
  WriteOldBatches(5);
  CommitChange(run_, [&](DatasetWriter&, Transaction& transaction) {
    transaction.PutDamaged(MakeOldBatchKey(0));
    transaction.Erase(MakeOldBatchKey(2));
    v1::Batch truncated = MakeCameraBatch(run_, {{}});
    truncated.mutable_columns(0)->mutable_data()->pop_back();
    transaction.PutRecord(MakeOldBatchKey(4), truncated);
  });
  ReopenStore();
  ExpectMigratedRun();
  EXPECT_THAT(run_.state.damaged_batches(), ElementsAre(0, 2, 4));
  EXPECT_THAT(ReadVisibleRows(run_), ElementsAre(std::pair(0, 2.), std::pair(1, 4.)));
}

TEST_F(MigrationTest, ResumesAfterAFailedWrite) {
  run_ = MakeCameraRun("run", /*image_size=*/512);
  constexpr int64_t kBatchCount = 18;  // 14 MB, which takes two commits.
  WriteOldBatches(kBatchCount);

  rlimit original{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &original), 0);
  const rlimit limit{.rlim_cur = 11 << 20, .rlim_max = original.rlim_max};
  const auto original_handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  const absl::Status status = MigrateStore(*store_);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &original), 0);
  static_cast<void>(std::signal(SIGXFSZ, original_handler));
  EXPECT_TRUE(absl::IsUnavailable(status)) << status;
  EXPECT_THAT(CountKeys(keys::kSegmentPrefix, keys::kFrameKind),
              testing::AllOf(testing::Gt(0), testing::Lt(kBatchCount)));

  ReopenStore();
  ExpectMigratedRun();
  EXPECT_EQ(ReadVisibleRows(run_).size(), kBatchCount);
  EXPECT_EQ(OpenDataset(run_).ReadEpisodes().value().size(), kBatchCount / 2);
}

}  // namespace
}  // namespace daggerfleet
